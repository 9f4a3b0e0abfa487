"""The same training, written from the papers as a competent user would write it."""
