"""What made each stored value, and whether that has changed since. Start at `origin.py`."""
