"""Double descent at the interpolation threshold (Schaeffer et al. 2023)."""
