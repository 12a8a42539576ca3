"""Events become immutable Parquet parts, and DuckDB views over the parts become tables."""
