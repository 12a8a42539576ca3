"""Reads the data that pages and APIs hold: JSON wherever it stands, and structured data."""
