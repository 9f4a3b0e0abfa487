"""Do Mice Grok? (Kumar et al. 2025)."""
