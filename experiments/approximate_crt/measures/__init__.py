"""What is measured on each trained network."""
