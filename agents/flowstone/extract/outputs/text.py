"""JSON, JSON Lines and CSV, spelled as `flowstone query` spells them."""

import io
from collections.abc import Iterable

from flowstone.extract.outputs.target import Row, Spool, Target
from flowstone.materialize import formats


def write_jsonl(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out:
        for row in rows:
            out.write(_line(row))
            if target.path is None:  # the next row may be a slow page away
                out.flush()


def write_json(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out:
        separator = b"[\n"
        for row in rows:
            out.write(separator + _line(row).rstrip())
            separator = b",\n"
        out.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def write_csv(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out, Spool(rows, target.columns) as spool:
        formats.write_csv(spool.columns, ([row.get(name) for name in spool.columns] for row in spool), out)


def _line(row: Row) -> bytes:
    line = io.BytesIO()
    formats.write_jsonl(list(row), [list(row.values())], line)
    return line.getvalue()
