"""Sets of labelled images, read from disk only as they are needed."""
