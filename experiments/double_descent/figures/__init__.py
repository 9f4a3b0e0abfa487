"""Figures, drawn from the stored measures. Lines are medians over seeds."""
