"""Text on its way in from a user's file, and out to a terminal."""

import sys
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


def inert(text: object) -> str:
    """Crawled text cannot move the cursor or retitle the window."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def say(text: object) -> None:
    print(inert(text), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(number: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.0f} {unit}" if unit == "bytes" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"
