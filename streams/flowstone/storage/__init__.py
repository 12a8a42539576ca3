"""Bodies, Parquet and archives, in a folder or an S3 bucket."""
