"""Work on past crawls: rebuilding their tables, comparing them, and giving their space back."""
