"""Checks what users send, and turns it into work."""
