"""Speed, measured against other ways of doing the same work. Run `python -m benchmarks`."""
