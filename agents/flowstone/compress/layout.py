"""How a text is laid out: as a table, a diff, numbered lines, or parts of several kinds. Pure."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from flowstone.compress.logs import MIN_LINES, is_log_line

MIN_PART = 400  # characters
MAX_FALSE_STARTS = 20
SAMPLE = 30

_ENDINGS = {"python": "py", "javascript": "js", "typescript": "ts", "rust": "rs", "golang": "go"}
_HUNK = re.compile(r"\n\+\+\+ [^\n]*\n@@ -\d|^@@ -\d")
_NUMBER = re.compile(r" *(\d{1,9})(?:\t|→|: ?|\| ?|\r?$)")
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})([^\n]*)$", re.MULTILINE)
# These two look behind only after their first character, which lets the search skip ahead.
_JSON_START = re.compile(r'[{\[](?:(?<=^.)|(?<=: .))(?:\s{0,80}["{\[]|\s{0,80}-?[\d.]+,)', re.MULTILINE)
_HTML_START = re.compile(r"<(?<=^.)(?i:!doctype html|html[ >])", re.MULTILINE)
_COLUMNS = re.compile(r" *[A-Z%][A-Z%/()_-]*(?: +[A-Z%][A-Z%/()_-]*){2,}\s*")
_SENTENCE_END = re.compile(r"[.!?][\"”)]?(?:\s|$)|[。！？।؟\u0e00-\u0e7f]")
_LINK_TARGET = re.compile(r"\]\([^()\s]*\)?")
_DIRECTORY = re.compile(r"[-dl][-rwxsStT]{9}")


@dataclass(frozen=True, slots=True)
class Part:
    start: int
    end: int
    name: str = ""  # a file name in the language that its fence names
    is_fenced: bool = False


def is_diff(text: str) -> bool:
    return "@@ -" in text and _HUNK.search(text) is not None


def is_table(text: str) -> bool:
    """CSV, TSV, Markdown, or the columns of ps and ls. Each row is data, however alike they are."""
    lines = [line[:5000] for line in text.split("\n", SAMPLE)[:SAMPLE] if line.strip()]
    if len(lines) < 5:
        return False
    if _COLUMNS.fullmatch(lines[0]) and not is_log_line(lines[0]):
        return True
    header, *rows = (len(line.split()) for line in lines)
    if len(set(rows)) == 1 and 1 < header <= rows[0] <= header + 2 and not re.search(r"\d", lines[0]):
        return not re.search(r"\b(?:DEBUG|INFO|WARN|ERROR)", "".join(lines))
    if sum(bool(_DIRECTORY.match(line)) for line in lines) * 2 > len(lines):
        return True
    return bool(delimiter_of(text))


def delimiter_of(text: str) -> str:
    lines = [line[:5000] for line in text.split("\n", SAMPLE)[:SAMPLE] if line.strip()]
    return next((each for each in ",\t;|" if lines and each in lines[0] and _has_columns(lines, each)), "")


def is_prose(text: str) -> bool:
    """Whether most of it is sentences, and not the lines of a format that has no compressor."""
    lines = [line for line in text.split("\n") if line.strip()]
    lines = lines[:: len(lines) // (10 * SAMPLE) + 1]
    wordy = sum(len(line) for line in lines if _is_wordy(line[:400]))
    return wordy >= 0.6 * sum(map(len, lines)) and _SENTENCE_END.search(text) is not None


def _is_wordy(line: str) -> bool:
    line = _LINK_TARGET.sub("", line)
    letters = sum(unicodedata.category(character)[0] in "LM" for character in line)
    is_spaced = len(line.split()) >= 6 or not line.isascii()
    return is_spaced and letters >= max(15, 0.65 * len(line)) and not line.startswith(("    ", "\t", "E  "))


def _has_columns(lines: list[str], delimiter: str) -> bool:
    try:
        header, *rows = csv.reader(lines, delimiter=delimiter)
    except csv.Error:
        return False
    if not rows or Counter(map(len, rows))[len(header)] < len(rows) * 0.9:
        return False
    # With no header, cells that hold sentences are a log's messages.
    wordy = sum(any(len(cell.split()) > 2 for cell in row) for row in rows)
    has_header = not is_log_line(lines[0]) and all(len(cell.split()) <= 4 for cell in header)
    has_levels = sum(bool(re.search(r"\b(?:DEBUG|INFO|WARN)", line)) for line in lines) * 2 > len(lines)
    return len(header) > 1 and (has_header or not (wordy or has_levels))


def unnumbered(text: str) -> tuple[list[str], int] | None:
    """The lines without their numbers, and the first number, if they count up as from `cat -n`."""
    first = _NUMBER.match(text)
    if not first:
        return None
    lines = []
    for number, line in enumerate(text.rstrip("\n").split("\n"), int(first[1])):
        prefix = _NUMBER.match(line)
        if not prefix or int(prefix[1]) != number:
            return None
        lines.append(line[prefix.end() :])
    return lines, int(first[1])


def fenced(text: str) -> list[Part]:
    """The insides of Markdown's code blocks."""
    parts, opening = [], None
    for fence in _FENCE.finditer(text) if "```" in text or "~~~" in text else ():
        if opening is None:
            opening = fence if "`" not in fence[2] else None
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            language = "".join(opening[2].lower().split()[:1])
            name = language and f"block.{_ENDINGS.get(language, language)}"
            parts.append(Part(opening.end() + 1, fence.start(), name, is_fenced=True))
            opening = None
    return parts


def embedded(text: str, runs: bool = True) -> list[Part]:
    """A page, JSON, or runs of numbered or log lines, with other text before or after."""
    if page := _HTML_START.search(text):
        return [Part(page.start(), len(text))]
    parts = [part for part in _json_parts(text) if part.end - part.start >= MIN_PART]
    return parts or (list(_runs(text)) if runs else [])


def pieces(text: str) -> Iterator[tuple[str, str | None]]:
    """The whole text, in order, each piece with its name. A fence's own lines have None, and must stay."""
    at = 0
    for part in fenced(text) or embedded(text):
        before, after = part.start, part.end
        if part.is_fenced:
            before = max(text.rfind("\n", at, part.start - 1) + 1, at)
            after = text.find("\n", part.end) + 1 or len(text)
        yield text[at:before], ""
        yield text[before : part.start], None
        yield text[part.start : part.end], part.name
        yield text[part.end : after], None
        at = after
    yield text[at:], ""


def _json_parts(text: str) -> list[Part]:
    parts: list[Part] = []
    decoder, at, false_starts = json.JSONDecoder(), 0, 0
    while false_starts < MAX_FALSE_STARTS and (found := _JSON_START.search(text, at)):
        start = found.start()
        try:
            at = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            at, false_starts = found.end(), false_starts + 1
            continue
        if parts and text[parts[-1].end : start] in ("\n", "\r\n"):  # JSON Lines
            start = parts.pop().start
        parts.append(Part(start, at))
    return parts


def _runs(text: str) -> Iterator[Part]:
    start, lines = 0, text.split("\n")
    if not any(all(pair) for pair in pairwise(map(_form, lines[:: MIN_LINES // 2]))):
        return  # Any run would have shown in this sample.
    for form, group in groupby(lines, _form):
        run = list(group)
        end = start + sum(map(len, run)) + len(run)
        if form and len(run) >= MIN_LINES:
            yield Part(start, min(end, len(text)))
        start = end


def _form(line: str) -> str:
    if (number := _NUMBER.match(line)) and not number[0].endswith(":"):
        return "numbered"
    return "log" if is_log_line(line) else ""
