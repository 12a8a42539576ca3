"""Reads JSON or JSON Lines, and writes values back with each number as the source wrote it."""

import json
import re
from collections.abc import Iterable
from typing import TypeAlias

# JSON has no bytes, so they can stand for a number's own text. A float would change 1.10, 1e400 and long ids.
Number = bytes
Value: TypeAlias = "dict[str, Value] | list[Value] | str | Number | bool | None"
Path: TypeAlias = tuple[str, ...]

_WORD = re.compile(
    r'(?!(?:true|false|null|NaN|-?Infinity|-?\d[\d.]*(?:[eE][-+]?\d+)?)$)[^\s,"\[{<>#$…][^,"]*(?<! )'
)
_KEY = re.compile(r"\w[\w ()/$@%-]*(?<! )")
_SPACE = re.compile(r"[ \t\r\n]*")
_CONSTANTS = {None: "null", True: "true", False: "false"}

quoted = json.encoder.encode_basestring


def read(text: str) -> list[Value]:
    """Every document in the text. Raises ValueError if there is anything else."""
    decoder = json.JSONDecoder(
        parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode, object_pairs_hook=_object
    )
    documents, at, end = [], int(text.startswith("\ufeff")), len(text.rstrip())
    while at < end:
        space = _SPACE.match(text, at)
        document, at = decoder.raw_decode(text, space.end() if space else at)
        if not isinstance(document, dict | list):
            raise ValueError("a bare value is not a record")
        documents.append(document)
    return list(documents)


def _object(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a repeated key would hide a value")
    return members


def compact(value: Value) -> str:
    if isinstance(value, Number):
        return value.decode()
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, list):
        return f"[{','.join(map(compact, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{quoted(key)}:{compact(member)}" for key, member in value.items()) + "}"
    return _CONSTANTS[value]


def cell(value: Value) -> str:
    """A string goes without quotes wherever it cannot be taken for anything else."""
    if isinstance(value, Number):
        return value.decode()
    if isinstance(value, str) and value.isprintable() and _WORD.fullmatch(value):
        return value
    return compact(value)


def clipped(value: Value, longest: int) -> str:
    text = cell(value)
    if len(text) <= longest + 20 or isinstance(value, Number):
        return text
    return f"{text[:longest]}…(+{len(text) - longest} chars)"


def dotted(path: Iterable[str]) -> str:
    return ".".join(key if _KEY.fullmatch(key) else quoted(key) for key in path)
