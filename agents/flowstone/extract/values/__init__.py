"""Reads numbers and dates as people write them, or refuses."""
