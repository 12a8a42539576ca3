"""Typed, versioned events and their JSON form."""
