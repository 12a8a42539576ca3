"""Worker processes: the roles that they host, and those that a home runs in the background."""
