"""The version stands apart, so that any layer can read it without importing the interface."""

__version__ = "0.1.0"
