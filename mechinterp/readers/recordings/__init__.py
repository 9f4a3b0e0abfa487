"""Neural recordings as sessions of trials by neurons, from NWB files, MAT rasters or a table."""
