"""Writes JSON with every value kept: compact, and with each list of records as a table.

    <table of 2 rows
    kind = user
    url = "https://example.org/"+$name
    columns: name,address.city
    ann,Oslo
    bob,
    >

An empty cell is a missing key. In a `keyed table`, which stands for an object, each row starts with its key.
A column headed `link="https://example.org/"+` has that start left out of its cells.
"""

from flowstone.compress.data_table import EMPTIEST, Cells, is_keyed, shared_start, table_of
from flowstone.compress.data_values import Value, cell, compact, dotted, quoted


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
    starts = {path: shared_start(cells) for path, cells in varying.items()}
    columns = [_texts(cells, len(rows), len(starts[path])) for path, cells in varying.items()]
    heads = [dotted(path) + (f"={quoted(start)}+" if start else "") for path, start in starts.items()]
    if keys:
        columns, heads = [list(map(cell, keys)), *columns], ["(key)", *heads]
    return "\n".join(
        [
            f"<{'keyed ' if keys else ''}table of {len(rows)} rows",
            *(f"{dotted(path)} = {rule}" for path, rule in table.rules.items()),
            f"columns: {','.join(heads)}",
            *map(",".join, zip(*columns, strict=True)),
            ">",
        ]
    )


def _texts(cells: Cells, rows: int, skip: int) -> list[str]:
    texts = [""] * rows
    for row, value in cells.items():
        if isinstance(value, str):
            texts[row] = cell(value[skip:])
        else:
            texts[row] = written(value)
    return texts
