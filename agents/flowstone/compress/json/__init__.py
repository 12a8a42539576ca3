"""Compresses JSON and JSON Lines: a digest of each table in it, or in lossless mode every value."""

import re

from flowstone.compress import tokens
from flowstone.compress.json.digest import Line, Rank, outline
from flowstone.compress.json.lossless import written
from flowstone.compress.json.rows import terms_of
from flowstone.compress.json.values import Value, read
from flowstone.compress.options import Options, Shrunk

SMALL = 2000  # characters, below which a digest saves too little to be worth a value
CHARACTERS_PER_TOKEN_SHOWN = 28  # JSON has about 3.3 to a token, so this aims at an eighth
MAX_CHARACTERS_PER_TOKEN = 5  # spares counting a line that has no chance to fit
WORTH_A_LOSS = 1.4  # times shorter than the lossless form

_START = re.compile(r'\ufeff?\s*(?:\{\s*["}]|\[\s*[-\d"\[\]{tfn])')


def recognizes(text: str, options: Options) -> bool:
    return bool(_START.match(text)) and text.rstrip().endswith(("}", "]"))


def shrink(text: str, options: Options) -> Shrunk | None:
    try:
        documents = read(text)
        shrunk = _shrunk(documents[0] if len(documents) == 1 else documents, len(text), options)
    except (ValueError, RecursionError):
        return None
    # Half a surrogate pair is legal as an escape, but not as UTF-8.
    return Shrunk(shrunk.text.encode(errors="backslashreplace").decode(), shrunk.omitted)


def _shrunk(document: Value, length: int, options: Options) -> Shrunk:
    if options.lossless:
        return Shrunk(written(document), "")
    if length <= (SMALL if options.budget is None else 20 * options.budget):
        whole = written(document)
        if options.budget is None or tokens.count(whole) <= options.budget:
            return Shrunk(whole, "")
    lines = list(outline(document, terms_of(options.query)))
    shown = _fitted(lines, length // CHARACTERS_PER_TOKEN_SHOWN, options.budget)
    digest, omitted = _joined(shown), _omitted(lines, shown)
    # A document with little repetition, such as a configuration, has a digest nearly as long as itself.
    if options.budget is None and (not omitted or 4 * len(digest) > length):
        whole = written(document)
        if not omitted or len(whole) < WORTH_A_LOSS * len(digest):
            return Shrunk(whole, "")
    return Shrunk(digest, omitted)


def _joined(lines: list[Line]) -> str:
    texts, heading = [], ""
    for line in lines:
        if line.heading and line.heading != heading:
            texts.append(line.heading)
        heading = line.heading
        texts.append(line.text)
    return "\n".join(texts)


def _omitted(lines: list[Line], shown: list[Line]) -> str:
    rows = sum(line.rows for line in lines)
    gone = rows - sum(bool(line.heading) for line in shown)
    fields = sum(map(_is_field, lines)) - sum(map(_is_field, shown))
    parts = {
        f"{gone:,} of {rows:,} rows": gone,
        f"{fields:,} fields": fields,
        "the ends of long values": any("…(+" in line.text for line in shown),
    }
    return ", ".join(filter(parts.get, parts))


def _is_field(line: Line) -> bool:
    return not line.heading and line.rank != Rank.NAMES


def _fitted(lines: list[Line], room: int, budget: int | None) -> list[Line]:
    """Without a budget, only the optional lines have to fit."""
    room = room if budget is None else budget
    kept, headings = [], {""}
    for number, line in sorted(enumerate(lines), key=lambda pair: (pair[1].rank, pair[1].turn)):
        is_sure = budget is None and line.rank <= Rank.LAST
        if not is_sure and len(line.text) > room * MAX_CHARACTERS_PER_TOKEN:
            continue
        cost = tokens.count(
            f"{line.text}\n" if line.heading in headings else f"{line.heading}\n{line.text}\n"
        )
        if is_sure or cost <= room:
            room -= cost
            kept.append(number)
            headings.add(line.heading)
    return [lines[number] for number in sorted(kept)]
