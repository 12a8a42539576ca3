"""Reads a text file that a user wrote."""

from pathlib import Path

from flowstone.events.errors import InputError


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def decode(data: bytes, source: object) -> str:
    """UTF-8, or what a byte order mark names."""
    import webencodings

    try:
        return str(webencodings.decode(data, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from None
