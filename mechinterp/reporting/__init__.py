"""Figures and claims, made from tables alone."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submodules=["plot"])
