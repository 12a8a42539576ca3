"""Everything that is derived from one capture, from one parse of it."""
