"""Asks a site for one URL, and stores what it answers."""
