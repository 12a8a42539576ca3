"""Text on its way out to a terminal."""

import sys


def inert(text: object) -> str:
    """Crawled text cannot move the cursor or retitle the window."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def say(text: object) -> None:
    print(inert(text), file=sys.stderr)


def byte_size(number: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.0f} {unit}" if unit == "bytes" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"
