"""The figures, one file a study."""
