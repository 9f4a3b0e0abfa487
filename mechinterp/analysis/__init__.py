"""Pure functions on networks and numbers. They know nothing of sweeps, folders or plots.

`__init__.pyi` lists the public names, by subject. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
