"""Turns the documents of a finished crawl into a ZIM archive."""
