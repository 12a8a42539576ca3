"""Cuts plain text or Markdown into the pieces that are kept or dropped whole, and joins the kept ones."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MAX_LENGTH = 600  # characters: a longer sentence or code block is cut, so that part of it can be kept
GAP = "…"

_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
_HEADING = re.compile(r"#{1,6} ")
_ITEM = re.compile(r"[ \t]*(?:[-*+•]|\d{1,3}[.)]) ")
_RULE = re.compile(r"\|[ :|]*+-[ :|-]*+\s*$")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_STOP = re.compile(r"""[.!?؟।۔։።]["'”’»)*]{0,3}(?:\[[^\]\s]{1,20}\]){0,5}\s+|[。！？][」』”’）]{0,3}\s*""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[^\W\d]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|Gen|Rev|vs|ca|cf|al)|^\s*\d+)$"
)


@dataclass(frozen=True, slots=True)
class Unit:
    start: int
    end: int
    paragraph: int
    needs: tuple[int, ...] = ()  # units without which it would mislead: its heading, table header or fences
    frame: bool = False  # a fence or a table's rule, which says nothing alone


def cut(text: str) -> list[Unit]:
    units: list[Unit] = []
    heading: tuple[int, ...] = ()
    for paragraph, (kind, lines) in enumerate(_blocks(text)):
        start, end, first = lines[0].start(), lines[-1].end(), len(units)
        if kind == "heading" and end - start <= MAX_LENGTH:
            units.append(Unit(start, end, paragraph))
            heading = (first,)
        elif kind == "code" and end - start > MAX_LENGTH and len(lines) > 2:
            spans = list(_bounded(text, [(lines[1].start(), lines[-1].start())]))
            needs = (*heading, first, first + len(spans) + 1)
            units.append(Unit(*lines[0].span(), paragraph, frame=True))
            units.extend(Unit(*span, paragraph, needs) for span in spans)
            units.append(Unit(*lines[-1].span(), paragraph, frame=True))
        elif kind == "table" and len(lines) > 2 and _RULE.match(lines[1][0]):
            units.append(Unit(*lines[0].span(), paragraph, (*heading, first + 1)))
            units.append(Unit(*lines[1].span(), paragraph, frame=True))
            units.extend(Unit(*row.span(), paragraph, (*heading, first, first + 1)) for row in lines[2:])
        else:
            pieces = [(start, end)] if kind == "code" else _bounded(text, _sentences(text, start, end))
            units.extend(Unit(*span, paragraph, heading) for span in pieces)
    return units


def join(text: str, units: list[Unit], kept: Iterable[int]) -> str:
    """The kept units as they were written, with a mark for each run of missing ones."""
    out: list[str] = []
    last = -1
    for index in sorted(kept):
        unit = units[index]
        if index == last + 1:
            out.append(text[units[last].end if index else 0 : unit.start])
        elif out and units[last].paragraph == unit.paragraph:
            out.append(GAP + ("\n" if out[-1].endswith("\n") else " "))
        else:
            opens = units[index - 1].paragraph != unit.paragraph
            if out:
                out[-1] = out[-1].rstrip() + "\n\n"
            out.append(GAP + ("\n" if opens else " "))
        out.append(text[unit.start : unit.end])
        last = index
    return "".join(out) + (GAP if last < len(units) - 1 else "")


def _blocks(text: str) -> Iterator[tuple[str, list[re.Match[str]]]]:
    kind, fence = "", ""
    lines: list[re.Match[str]] = []
    for match in _LINE.finditer(text):
        line = match[0]
        if fence:
            lines.append(match)
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
            continue
        if opening := _FENCE.match(line):
            now, fence = "code", opening[1]
        elif line.isspace():
            now = ""
        else:
            now = "heading" if _HEADING.match(line) else "table" if line.startswith("|") else "text"
        if lines and (now != kind or now in ("code", "heading") or _ITEM.match(line)):
            yield kind, lines
            lines = []
        if kind := now:
            lines.append(match)
    if lines:
        yield kind, lines


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for stop in _STOP.finditer(text, start, end):
        at, after = stop.span()
        doubtful = text[at] == "." and after < end and text[after - 1] != "\n"
        if doubtful and (text[after].islower() or _ABBREVIATION.search(text[max(start, at - 6) : at])):
            continue
        yield start, after
        start = after
    if start < end:
        yield start, end


def _bounded(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for start, end in spans:
        while end - start > MAX_LENGTH:
            limit = start + MAX_LENGTH
            places = (
                text.rfind(gap, start + MAX_LENGTH // 4, limit) for gap in ("\n", ";", ".", ",", "，", " ")
            )
            after = next((at + 1 for at in places if at >= 0), limit)
            yield start, after
            start = after
        yield start, end
