"""Figures and claims, made from tables alone."""
