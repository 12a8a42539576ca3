"""Writes rows of Python values as a table, JSON, JSON Lines or CSV, in UTF-8, as they come.

Crawled text stays text: no format lets it drive a terminal, and CSV does not let it become a formula.
A time without a zone is taken as UTC.
"""

import csv
import datetime
import decimal
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

import msgspec
from rich.cells import cell_len

Row = Sequence[object]
Writer = Callable[[Sequence[str], Iterable[Row], BinaryIO], None]

_MEASURED_ROWS = 1000
_MAX_PADDING = 100
# Control characters, line separators and the marks that reorder text.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTROLS_THAT_JSON_ALLOWS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBERS = (int, float, decimal.Decimal)


def write_json(columns: Sequence[str], rows: Iterable[Row], out: BinaryIO) -> None:
    separator = b"[\n"
    for line in _objects(columns, rows):
        out.write(separator + line)
        separator = b",\n"
    out.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def write_jsonl(columns: Sequence[str], rows: Iterable[Row], out: BinaryIO) -> None:
    for line in _objects(columns, rows):
        out.write(line + b"\n")


def write_csv(columns: Sequence[str], rows: Iterable[Row], out: BinaryIO) -> None:
    shown = visible if out.isatty() else str
    line = io.StringIO()
    writer = csv.writer(line)
    for row in itertools.chain([columns], rows):
        writer.writerow([shown(_csv_cell(value)) for value in row])
        out.write(line.getvalue().encode())
        line.seek(0)
        line.truncate()


def write_table(columns: Sequence[str], rows: Iterable[Row], out: BinaryIO) -> None:
    """The first rows set the widths. A longer cell shifts the rest of its line, and is never cut."""
    rows = iter(rows)
    head = [columns, *itertools.islice(rows, _MEASURED_ROWS)]
    widths = [
        min(max(cell_len(_table_cell(value)) for value in column), _MAX_PADDING)
        for column in zip(*head, strict=True)
    ]
    to_right = [any(map(_is_number, column)) for column in zip(*head, strict=True)]
    rule = ["-" * width for width in widths]
    for row in itertools.chain([columns, rule], head[1:], rows):
        cells = []
        for text, width, right in zip(map(_table_cell, row), widths, to_right, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if right else text + padding)
        out.write("  ".join(cells).rstrip(" ").encode() + b"\n")


WRITERS: dict[str, Writer] = {
    "table": write_table,
    "json": write_json,
    "jsonl": write_jsonl,
    "csv": write_csv,
}


def visible(text: str) -> str:
    """With control characters spelled out, as in a Python string."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """A join gives `url` twice, and an object can hold it once: the second becomes `url_1`."""
    names: list[str] = []
    for column in columns:
        name, suffixes = column, itertools.count(1)
        while name in names or (name != column and name in columns):
            name = f"{column}_{next(suffixes)}"
        names.append(name)
    return names


def _objects(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    names = distinct_names(columns)
    encoder = msgspec.json.Encoder(decimal_format="number")
    for row in rows:
        line = encoder.encode(dict(zip(names, map(_plain, row), strict=True)))
        yield _CONTROLS_THAT_JSON_ALLOWS.sub(lambda match: b"\\u%04x" % match[0][-1], line)


def _plain(value: object) -> object:
    """What msgspec can encode as it should appear."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=datetime.UTC) if value.tzinfo is None else value
    if isinstance(value, dict):
        return {_text(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if _is_number(value):
        return str(value)
    if isinstance(value, bool | dict | list | tuple):
        return msgspec.json.Encoder(decimal_format="number").encode(_plain(value)).decode()
    return str(msgspec.to_builtins(_plain(value)))


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def _table_cell(value: object) -> str:
    return "NULL" if value is None else visible(_text(value))


def _csv_cell(value: object) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    text = _text(value)
    return f"'{text}" if not _is_number(value) and _FORMULA.match(text) else text
