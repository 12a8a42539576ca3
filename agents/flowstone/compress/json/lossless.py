"""Writes JSON with every value kept: compact, and with each list of records as a table.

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

from collections.abc import Iterator
from itertools import groupby

from flowstone.compress.json.table import EMPTIEST, Cells, is_keyed, kinds, table_of
from flowstone.compress.json.values import Value, cell, compact, dotted, quoted

MIN_END = 8  # characters that all of a column's strings share
MIN_RUN = 6  # rows with one value, on average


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
