"""Flax Linen modules with named activation sites."""
