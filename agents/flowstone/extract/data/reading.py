"""Reads JSON as sites write it, and the values in scripts, which are never run."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_SCRIPT = 8 << 20  # characters

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[\]}])', re.DOTALL)
_GUARD = re.compile(r"\A\s*(?:\)\]\}',?|<!--|(?://\s*)?<!\[CDATA\[)|(?:-->|(?://\s*)?\]\]>|;)\Z")
_FLIGHT = re.compile(r'__next_f\.push\(\[1,\s*("(?:[^"\\]|\\.)*+")', re.DOTALL)
_FLIGHT_ROW = re.compile(rb"([0-9a-f]*):(?:T([0-9a-f]+),|[A-Z]*([^\n]*)\n?)")
_WORDS = {"true": True, "false": False, "!0": True, "!1": False}


def read_json(text: str) -> Any:
    """None if it is not JSON. Raw line breaks in strings and trailing commas are let pass."""
    try:
        return _loads(text)
    except (ValueError, RecursionError):
        try:
            return _loads(_TRAILING_COMMA.sub(lambda match: match[1] or "", _GUARD.sub("", text.rstrip())))
        except (ValueError, RecursionError):
            return None


def _loads(text: str) -> Any:
    value = json.loads(text, strict=False, parse_constant=lambda _: None)
    if _SURROGATE.search(text):
        # A text cut in the middle of an emoji escapes half a pair, which no output could encode.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def values_in(texts: Iterable[str]) -> Iterator[Any]:
    """Each text's JSON, or else its script's outermost literals. Next.js's streamed rows come last."""
    chunks: list[str] = []
    for text in texts:
        if found := _FLIGHT.findall(text):
            chunks += (read_json(each) or "" for each in found)
        elif (value := read_json(text)) is not None:
            yield value
        elif len(text) <= MAX_SCRIPT and ("{" in text or "[" in text):
            yield from _literals(text)
    yield from _rows("".join(chunks).encode())


def _rows(stream: bytes) -> Iterator[Any]:
    """A row may span several scripts. One of text has its length in bytes, and no end of line."""
    at = 0
    while row := _FLIGHT_ROW.search(stream, at):
        at = row.end() + int(row[2] or b"0", 16)
        if isinstance(value := row[3] and read_json(row[3].decode(errors="replace")), dict | list):
            yield value


@cache
def _parser() -> "Parser":
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_javascript.language()))


def _literals(script: str) -> Iterator[Any]:
    source = f"({script})" if script.lstrip().startswith("{") else script
    pending = [_parser().parse(source.encode(errors="replace")).root_node]
    while pending:
        node = pending.pop()
        if node.type in ("object", "array") or _parsed_text(node):
            try:
                yield _value(node)
            except RecursionError:
                continue
        else:
            pending += reversed(node.named_children)


def _parsed_text(node: "Node") -> "Node | None":
    """The string of `JSON.parse("…")`."""
    if node.type != "call_expression" or _text(node.children[0]) != "JSON.parse":
        return None
    return next((each for each in node.children[-1].named_children[:1] if each.type == "string"), None)


def _value(node: "Node") -> Any:
    """What only running the script would tell is null."""
    inner = [each for each in node.named_children if each.type != "comment"]
    if node.type == "object":
        pairs = (each.named_children for each in inner if each.type == "pair")
        return {
            _string(pair[0]) if pair[0].type == "string" else _text(pair[0]): _value(pair[-1])
            for pair in pairs
        }
    if node.type == "array":
        return list(map(_value, inner))
    if node.type in ("string", "template_string"):
        return None if any(each.type == "template_substitution" for each in inner) else _string(node)
    if argument := _parsed_text(node):
        return read_json(_string(argument))
    if node.type in ("number", "unary_expression", "true", "false"):
        return _WORDS.get(text := _text(node), read_json(re.sub(r"^(-?)\.", r"\g<1>0.", text)))
    return None


def _string(node: "Node") -> str:
    parts = (
        _escaped(_text(each)) if each.type == "escape_sequence" else _text(each)
        for each in node.named_children
    )
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _escaped(escape: str) -> str:
    if escape[1] in "xu" and len(escape) > 2:
        return chr(min(int(escape[2:].strip("{}"), 16), 0x10FFFF))
    return {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "\n": "", "\r": ""}.get(
        escape[1], escape[1:]
    )


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
