"""What is measured on each run."""
