"""Crawls on their way out as WARC, WACZ, a folder or Markdown, and in from WARC, WACZ or ZIM."""
