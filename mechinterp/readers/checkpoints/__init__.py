"""Networks that were trained elsewhere, read from their weights without running any code."""
