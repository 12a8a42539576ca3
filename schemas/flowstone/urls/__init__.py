"""URL identity, scope and archive paths."""
