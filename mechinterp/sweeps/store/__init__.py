"""A sweep folder: files alone. docs/format.md describes them."""
