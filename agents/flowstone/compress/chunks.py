"""Splits Markdown for retrieval: at each heading, and within a long section at paragraphs. Pure."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from flowstone.compress import tokens
from flowstone.events.base import event_id

MAX_HEADING = 300

_LANDMARK = re.compile(r"^(?:(`{3,}|~{3,})|#{1,6} )", re.MULTILINE)
_MARKUP = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)|\\(.)|[*`]")
_GAPS = (r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？])", r"(?<= )")
_TABLE_HEAD = re.compile(r"\|.*\n\|[ :|-]+\n")
_FENCE = re.compile(r"(`{3,}|~{3,}).*\n")

Counted = tuple[str, int]  # a text and its tokens


class Piece(NamedTuple):
    name: str  # the same for as long as the headings above it are
    headings: tuple[str, ...]
    anchor: str | None
    markdown: str
    tokens: int


def headings_in(markdown: str) -> list[int]:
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


def pieces(markdown: str, anchors: Iterable[tuple[str, str | None]], size: int) -> Iterator[Piece]:
    """`anchors` has the text and the id of each heading. No piece has more than `size` tokens."""
    ids: dict[str, deque[str | None]] = defaultdict(deque)
    for text, anchor in anchors:
        ids[_letters(text)].append(anchor)
    path: list[tuple[int, str, str | None]] = []
    seen: Counter[tuple[str, ...]] = Counter()
    starts = headings_in(markdown)
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(markdown)], strict=True)):
        body = section = markdown[start:end].strip("\n")
        if number:
            line, _, body = section.partition("\n")
            marks, _, title = line.partition(" ")
            title = _MARKUP.sub(r"\1\2", title).strip()
            path = [each for each in path if each[0] < len(marks)]
            own = ids[_letters(title)].popleft() if ids[_letters(title)] else None
            path.append((len(marks), title[:MAX_HEADING], own or (path[-1][2] if path else None)))
        is_parent = markdown.startswith("#" * (path[-1][0] + 1), end) if path and not body.strip() else False
        if section and not is_parent:  # A heading with only headings under it is in their paths.
            headings = tuple(title for _, title, _ in path)
            seen[headings] += 1
            for part, (text, count) in enumerate(_fitted(section, size)):
                name = event_id(headings, seen[headings], part)
                yield Piece(name, headings, path[-1][2] if path else None, text, count)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _fitted(section: str, size: int) -> Iterator[Counted]:
    if (count := tokens.count_paragraphs(section)) <= size:
        yield section, count
        return
    for text in _packed((unit for block in _blocks(section) for unit in _units(block, size)), size):
        if text := text.strip("\n"):
            yield text, tokens.count_paragraphs(text)


def _blocks(section: str) -> Iterator[str]:
    """Paragraphs, with a code block as one."""
    held, is_fenced = list[str](), False
    for paragraph in re.split(_GAPS[0], section):
        held.append(paragraph)
        is_fenced ^= len(re.findall(r"(?m)^(?:```|~~~)", paragraph)) % 2 == 1
        if not is_fenced:
            yield "".join(held)
            held = []
    yield "".join(held)


def _units(block: str, size: int) -> Iterator[Counted]:
    """Each part of a long table has its header, and each part of a long code block its fences."""
    opening = _TABLE_HEAD.match(block) or _FENCE.match(block)
    if not (opening and tokens.exceeds(block, size)) or tokens.exceeds(opening[0], size // 2):
        yield from _split(block, size, 0)
        return
    closing = opening[1] if opening.lastindex else ""
    rest, room = block[opening.end() :].rstrip().removesuffix(closing), size - tokens.count(opening[0]) - 8
    for part in _packed(_split(rest, room, 1), room):
        text = f"{opening[0]}{part.rstrip()}\n{closing}".rstrip() + "\n\n"
        yield text, tokens.count(text)


def _split(text: str, size: int, level: int) -> Iterator[Counted]:
    if (count := tokens.count_paragraphs(text)) <= size:
        yield text, count
    elif level == len(_GAPS):  # A character has at most four tokens.
        parts = (text[at : at + size // 4] for at in range(0, len(text), size // 4))
        yield from ((part, tokens.count(part)) for part in parts)
    else:
        for part in re.split(_GAPS[level], text):
            yield from _split(part, size, level + 1)


def _packed(units: Iterable[Counted], size: int) -> Iterator[str]:
    held, spent = list[str](), 0
    for unit, count in units:
        cost = count + 1  # Tokens may fall otherwise at a seam.
        if held and spent + cost > size:
            yield "".join(held)
            held, spent = [], 0
        held.append(unit)
        spent += cost
    yield "".join(held)
