"""Audits an archive from the file alone. It shares no code with the sanitizer, whose work it checks."""
