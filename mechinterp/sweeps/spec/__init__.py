"""What is asked for: a study, its config, and the sweep that they resolve to."""
