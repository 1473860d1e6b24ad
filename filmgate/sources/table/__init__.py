"""Tables, CSV or Parquet, that list videos."""
