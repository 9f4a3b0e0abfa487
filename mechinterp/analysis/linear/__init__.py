"""Least squares, and the parts of its test error."""
