"""Modular addition as an approximate Chinese Remainder Theorem (McCracken et al. 2025)."""
