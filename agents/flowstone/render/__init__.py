"""Runs a fetched page in Chromium, where its scripts make its content."""
