"""Data for tasks: labelled examples, binary operations, and public downloads."""
