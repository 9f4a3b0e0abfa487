"""Figures, drawn from the stored measures."""
