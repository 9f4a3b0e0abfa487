"""The files that users bring. Training and sweeps can be understood without reading these."""
