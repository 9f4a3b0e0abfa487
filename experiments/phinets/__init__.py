"""PhiNets (Ishikawa, Yamada, Bao and Takezawa 2025)."""
