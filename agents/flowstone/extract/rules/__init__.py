"""Rule files: reading and checking them, and pinning them for a crawl."""
