"""Pure functions on networks and numbers. They know nothing of sweeps, folders or plots.

Each name is imported on first use; `__init__.pyi` lists them by subject.

Attributes:
    CIRCULAR: the circularity from which Zhong et al. (2023) call an embedding circular.
    NULLS: the kinds of null that `null_draw` takes.
    PIZZA_DISTANCE_IRRELEVANCE: a Pizza's distance irrelevance, of the top wrong logit, is below
        this.
    PIZZA_SYMMETRICITY: a Pizza's gradient symmetricity is above this.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
