"""Runs XPath 1.0, with a short cut for the nearest node along an axis."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import turbohtml
from turbohtml import Axis, Node, XPath

_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_CALL = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]*(?::[\w.-]+)?)\s*\(")
_NOT_FUNCTIONS = ("and", "or", "div", "mod", "text", "node", "comment", "processing-instruction")
_AXES = {
    "following": Axis.FOLLOWING,
    "following-sibling": Axis.NEXT_SIBLINGS,
    "preceding-sibling": Axis.PREVIOUS_SIBLINGS,
}
_NEAREST = re.compile(rf"(?:^|(?<=[^/])/)({'|'.join(_AXES)})::([a-z][a-z0-9]*|\*)\[1\](?=/|$)")


def check_xpath(expression: str) -> None:
    """The library meets an unknown function or variable only when a page leads it there."""
    XPath(expression)
    bare = _STRING.sub("''", expression)
    if "$" in bare:
        raise ValueError("an XPath in a rule has no variables")
    for name in set(_CALL.findall(bare)).difference(_NOT_FUNCTIONS):
        try:
            turbohtml.parse("").xpath(f"{name}()")
        except (ValueError, TypeError) as error:
            if "unknown function" in str(error):
                raise ValueError(f'XPath has no function "{name}"') from None


@lru_cache(maxsize=512)
def compiled_xpath(expression: str) -> Callable[[Node], list[Any]]:
    """The library walks a whole axis before it takes `[1]`, which for each item of a list is quadratic."""
    outline = _outline(expression)
    if re.fullmatch(r"[\w./:@*\[\]-]+(?:\(\))?", outline):  # one location path: no union, no operator
        for step in _NEAREST.finditer(expression):
            head, tail = expression[: step.start()] or ".", "." + expression[step.end() :]
            # The library hands over text and attributes as strings, which have no neighbours.
            if outline[step.start(1)] != "_" and "@" not in outline[: step.start()]:
                return partial(_nearest, compiled_xpath(head), _AXES[step[1]], step[2], compiled_xpath(tail))
    return partial(_evaluate, XPath(expression))


def _outline(expression: str) -> str:
    """The expression at its own length, with strings and the insides of predicates blanked."""
    out = []
    depth = 0
    for character in _STRING.sub(lambda match: " " * len(match[0]), expression):
        depth -= character == "]"
        out.append("_" if depth else character)
        depth += character == "["
    return "".join(out)


def _evaluate(xpath: XPath, scope: Node) -> list[Any]:
    result = xpath(scope)
    if isinstance(result, float):
        return [] if result != result else [int(result) if result.is_integer() else result]
    return result if isinstance(result, list) else [result]


def _nearest(
    head: Callable[[Node], list[Any]], axis: Axis, tag: str, tail: Callable[[Node], list[Any]], scope: Node
) -> list[Any]:
    starts = [node for node in head(scope) if isinstance(node, Node)]
    found = dict.fromkeys(node.find(True if tag == "*" else tag, axis=axis) for node in starts)
    return [hit for node in found if node is not None for hit in tail(node)]
