"""Train populations of small networks in JAX, and find out what they learned.

`__init__.pyi` lists the whole public interface. Each name is imported on first use, so that
commands which only read files never pay for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("__version__")
