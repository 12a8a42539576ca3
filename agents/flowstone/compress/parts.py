"""Splits long Markdown into parts that each fit in an event. Joined, they are the text again."""

import bisect
import re

# In characters. JSON can take six bytes for one, and an event has 900,000.
MAX_LENGTH = 120_000

_LANDMARK = re.compile(r"^(?:(`{3,}|~{3,})|#{1,6} )", re.MULTILINE)


def split(markdown: str, longest: int = MAX_LENGTH) -> list[str]:
    """At the last heading that fits, or else at a paragraph, a line or a word."""
    headings = _headings(markdown) if len(markdown) > longest else []
    parts, start = [], 0
    while len(markdown) - start > longest:
        limit = start + longest
        end = headings[bisect.bisect_right(headings, limit) - 1]
        if end <= start:
            gaps = ((markdown.rfind(gap, start + longest // 2, limit), gap) for gap in ("\n\n", "\n", " "))
            end = next((at + len(gap) for at, gap in gaps if at >= 0), limit)
        parts.append(markdown[start:end])
        start = end
    return [*parts, markdown[start:]]


def _headings(markdown: str) -> list[int]:
    """Their offsets, after a 0. A comment in a code block looks like one."""
    found, fence = [0], ""
    for match in _LANDMARK.finditer(markdown):
        if not fence and not match[1]:
            found.append(match.start())
        elif not fence:
            fence = match[1]
        elif match[1] and match[1].startswith(fence):
            fence = ""
    return found
