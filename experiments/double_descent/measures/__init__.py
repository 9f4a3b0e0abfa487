"""What one seed computes."""
