"""What a body is and says: its media type, its tree, its visible text and its template."""
