"""Compresses JSON and JSON Lines: a digest of each table in it, or in lossless mode every value.

    <table of 2 rows
    kind = user
    url = "https://example.org/"+$name
    columns: name,address.city
    ann,Oslo
    bob,
    >

An empty cell is a missing key. In a `keyed table`, which stands for an object, each row starts with its key.
A column headed `link="https://example.org/"+…+".html"` has those ends left out of its cells.
A line `# city = Oslo` among the rows holds for those below it, until the next such line.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from flowstone.compress import tokens
from flowstone.compress.json.digest import Line, Rank, outline
from flowstone.compress.json.rows import terms_of
from flowstone.compress.json.table import EMPTIEST, Cells, is_keyed, kinds, table_of
from flowstone.compress.json.values import Value, cell, compact, dotted, quoted, read
from flowstone.compress.options import Options, Shrunk

MIN_END = 8  # characters that all of a column's strings share
MIN_RUN = 6  # rows with one value, on average

SMALL = 40_000  # characters with every value, below which a digest saves too little to be worth one
CHARACTERS_PER_TOKEN_SHOWN = 28  # JSON has about 3.3 to a token, so this aims at an eighth
MAX_CHARACTERS_PER_TOKEN = 5  # spares counting a line that has no chance to fit
WORTH_A_LOSS = 1.4  # times shorter than the lossless form

_START = re.compile(r'\ufeff?\s*(?:\{\s*["}]|\[\s*[-\d"\[\]{tfn])')


def written(value: Value) -> str:
    if isinstance(value, list):
        return _table(value, None) or f"[{','.join(map(written, value))}]"
    if isinstance(value, dict):
        table = is_keyed(value) and _table(list(value.values()), list(value))
        return table or "{" + ",".join(f"{quoted(key)}:{written(item)}" for key, item in value.items()) + "}"
    return compact(value)


def _table(rows: list[Value], keys: list[str] | None) -> str | None:
    if len(rows) < 3 or not all(isinstance(row, dict) and row for row in rows):
        return None
    table = table_of(rows)
    varying = table.varying
    if () in varying or len(varying) * len(rows) > EMPTIEST * sum(map(len, varying.values())):
        return None
    runs = {dotted(path): cells for path, cells in varying.items() if _has_runs(cells, len(rows))}
    if len(runs) == len(varying):
        runs = {}
    columns = dict(
        _column(dotted(p), cells, len(rows)) for p, cells in varying.items() if dotted(p) not in runs
    )
    if keys:
        columns = {"(key)": list(map(cell, keys)), **columns}
    lines = [f"<{'keyed ' if keys else ''}table of {len(rows)} rows"]
    lines += [f"{dotted(path)} = {rule}" for path, rule in table.rules.items()]
    lines.append(f"columns: {','.join(columns)}")
    for row, texts in enumerate(zip(*columns.values(), strict=True)):
        lines += _changes(runs, row)
        lines.append(",".join(texts))
    return "\n".join([*lines, ">"])


def _has_runs(cells: Cells, rows: int) -> bool:
    return len(cells) == rows and MIN_RUN * sum(1 for _ in groupby(cells.values())) <= rows


def _changes(runs: dict[str, Cells], row: int) -> Iterator[str]:
    for name, cells in runs.items():
        if row == 0 or cells[row] != cells[row - 1]:
            yield f"# {name} = {cell(cells[row])}"


def _column(name: str, cells: Cells, rows: int) -> tuple[str, list[str]]:
    """Its heading and its cells."""
    texts = [""] * rows
    if kinds(cells) != {str}:
        for row, value in cells.items():
            texts[row] = written(value) if isinstance(value, list | dict) else cell(value)
        return name, texts
    strings = list(map(str, cells.values()))
    start = _shared_start(strings, "/")
    end = _shared_start([text[len(start) :][::-1] for text in strings], "/.:@?")[::-1]
    for row, text in zip(cells, strings, strict=True):
        texts[row] = cell(text[len(start) : len(text) - len(end)])
    if start or end:
        name += "=" + "+".join(part for part in (quoted(start), "…", quoted(end)) if part != '""')
    return name, texts


def _shared_start(texts: list[str], marks: str) -> str:
    """It ends at one of the marks, so that no word or number is cut in two."""
    first, last = min(texts), max(texts)
    same = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    length = max(first.rfind(mark, 0, same) for mark in marks) + 1
    return first[:length] if length >= MIN_END and len(texts) > 2 else ""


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
    if options.budget is None or length <= 20 * options.budget:
        whole = written(document)
        if len(whole) <= SMALL if options.budget is None else tokens.count(whole) <= options.budget:
            return Shrunk(whole, "")
    lines = list(outline(document, terms_of(options.query or options.hint), options.budget is None))
    shown = _fitted(lines, length // CHARACTERS_PER_TOKEN_SHOWN, options.budget)
    digest, omitted = _joined(shown), _omitted(lines, shown)
    # A document with little repetition, such as a configuration, has a digest nearly as long as itself.
    if options.budget is None and (not omitted or len(whole) < WORTH_A_LOSS * len(digest)):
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
