"""Rewrites the URLs in a stylesheet or a style attribute. It works on tokens, so only real URLs change."""

import functools
import re
from typing import Any

import tinycss2
from tinycss2 import ast

from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Use
from flowstone.sanitize.references import References, css_escape
from flowstone.sanitize.slots import Kind

MAX_BLOCK_DEPTH = 100

_MAX_CACHED = 1 << 16
_NEEDS_TOKENS = re.compile(r"[\\<&\0]|@import|@charset|(?:url|src|image|image-set|expression)\(", re.I)
_MARKUP = re.compile(r"\\[^<&]|\\?[<&](?=[A-Za-z/!?#])", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff\ufffe\uffff]")
_TAKES_STRINGS = frozenset({"image-set", "-webkit-image-set", "image"})
_NEVER_A_STRING = re.compile(r"type|calc|rgba?|hsla?|.*-gradient")

_Found = list[tuple[str, Use]]


class _TooDeepError(Exception):
    pass


def clean_css(text: str, references: References) -> str:
    """The result holds nothing that reads as a tag or an entity, so it is safe in any style element."""
    if not _NEEDS_TOKENS.search(text):
        return text
    try:
        # A site repeats its inline styles on every page.
        pieces, found = (_split_cached if len(text) <= _MAX_CACHED else _split)(text)
    except _TooDeepError:
        raise FlowstoneError(f"{references.url} nests CSS more than {MAX_BLOCK_DEPTH} deep.") from None
    out = [pieces[0]]
    for (href, use), piece in zip(found, pieces[1:], strict=True):
        local = href.startswith("#") and use != "style"
        out += css_escape(href) if local else references.file(href, use, Kind.CSS) or "data:,", piece
    return "".join(out)


def _split(text: str) -> tuple[list[str], _Found]:
    """The text around the URLs, and the URLs."""
    found: _Found = []
    tokens = _rewrite(tinycss2.parse_component_value_list(text), found, 0)
    text = _MARKUP.sub(_defuse, tinycss2.serialize(tokens))
    return _SURROGATE.sub("\ufffd", text).split("\0"), found


def _defuse(match: re.Match[str]) -> str:
    """Strings and comments are already safe, so this is an operator, or an escape in a name."""
    if match[0][-1] not in "<&":
        return match[0]
    return {"<": "< ", "&": "&/**/"}.get(match[0]) or css_escape(match[0][-1])


_split_cached = functools.lru_cache(maxsize=256)(_split)


def _rewrite(tokens: list[Any], found: _Found, depth: int, strings_are_urls: bool = False) -> list[Any]:
    if depth > MAX_BLOCK_DEPTH:
        raise _TooDeepError
    out: list[Any] = []
    rule = ""  # the at-rule whose first URL or string is still to come
    for token in tokens:
        kind = token.type
        if kind == "whitespace":
            out.append(token)
        elif kind == "comment":
            out.append(ast.Comment(0, 0, token.value.replace("<", "‹").replace("&", "+")))
        elif rule == "charset" and kind in ("string", "literal"):
            rule = rule if kind == "string" else ""
        elif (href := _href(token, strings_are_urls or rule == "import")) is not None:
            if rule == "namespace" and not depth:
                out.append(_string(href))
            else:
                found.append((_SURROGATE.sub("\ufffd", href), "style" if rule == "import" else "asset"))
                out.append(ast.URLToken(0, 0, "", 'url("\0")'))
            rule = ""
        elif kind == "at-keyword":
            rule = token.lower_value
            if rule != "charset":
                out.append(token)
        else:
            if not (rule == "namespace" and kind == "ident"):
                rule = ""
            out += _plain_token(token, found, depth)
    return out


def _href(token: Any, strings_are_urls: bool) -> str | None:
    """What the token would load: "" if that cannot be known, None if it loads nothing."""
    if token.type == "url" or (token.type == "string" and strings_are_urls):
        return str(token.value)
    if token.type == "error" and token.kind == "bad-url":
        return ""
    if token.type != "function":
        return None
    if token.lower_name in ("url", "src"):
        return next((str(argument.value) for argument in token.arguments if argument.type == "string"), "")
    # In image-set(), var() and its like could bring in a string from anywhere.
    if token.lower_name == "expression" or (
        strings_are_urls and not _NEVER_A_STRING.fullmatch(token.lower_name)
    ):
        return ""
    return None


def _plain_token(token: Any, found: _Found, depth: int) -> list[Any]:
    kind = token.type
    if kind == "function":
        token.arguments = _rewrite(token.arguments, found, depth + 1, token.lower_name in _TAKES_STRINGS)
    elif kind.endswith("block"):
        token.content = _rewrite(token.content, found, depth + 1)
    elif kind == "string":
        return [_string(token.value)]
    elif kind == "literal" and token.value == "<!--":
        return [ast.WhitespaceToken(0, 0, " ")]
    return [token]


def _string(value: str) -> Any:
    return ast.StringToken(0, 0, value, f'"{css_escape(value)}"')
