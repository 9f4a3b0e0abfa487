"""Tasks' data and readers."""
