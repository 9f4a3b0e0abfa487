"""The built-in papers, one folder each."""
