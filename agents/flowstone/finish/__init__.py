"""Ends a crawl: its verdict, removals, report and lessons."""
