"""Tables of observations, from text, workbooks and Parquet, as people really save them."""
