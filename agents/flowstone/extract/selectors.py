"""The ways in which a rule points at part of a page: CSS, XPath, text, a label, JSON and JSON-LD."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Literal

import turbohtml
from turbohtml import Axis, Element, Node, XPath

from flowstone.content.text import after_label, folded, text_of, with_text
from flowstone.extract.data.paths import find_json, find_json_ld, steps_of
from flowstone.extract.data.reading import values_in

_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_CALL = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]*(?::[\w.-]+)?)\s*\(")
_NOT_FUNCTIONS = ("and", "or", "div", "mod", "text", "node", "comment", "processing-instruction")
_AXES = {
    "following": Axis.FOLLOWING,
    "following-sibling": Axis.NEXT_SIBLINGS,
    "preceding-sibling": Axis.PREVIOUS_SIBLINGS,
}
_SIBLING = re.compile(r"([+~])\s*((?:[^\s>+~\[(]|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))+)")
_NEAREST = re.compile(rf"(?:^|(?<=[^/])/)({'|'.join(_AXES)})::([a-z][a-z0-9]*|\*)\[1\](?=/|$)")

Kind = Literal["css", "xpath", "text", "after", "json", "jsonld"]
Hit = Any  # an Element, or a JSON value: XPath can give text and numbers too

MAX_LENGTH = 2000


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


@dataclass(frozen=True)
class Selector:
    """Raises ValueError for an expression that could never run."""

    kind: Kind
    expression: str
    containing: str | None = None  # keeps the elements with this text
    then_json: str | None = None  # a path into the JSON that each hit holds
    json_attr: str | None = None  # where that JSON is in an attribute
    heals: bool = field(default=True, compare=False)
    trusted: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if len(self.expression) > MAX_LENGTH or not self.expression.strip():
            raise ValueError(f"it must have 1 to {MAX_LENGTH} characters")
        if self.kind == "css":
            _check_css(self._css)
            if self.expression[0] in "+~" and "," in re.sub(r"\(.*\)", "", _outline(self.expression)):
                raise ValueError('one that starts with "+" or "~" cannot be a list')
        elif self.kind == "xpath":
            check_xpath(self.expression)
        elif self.kind == "json":
            steps_of(self.expression)
        elif self.kind == "jsonld" and [kind for kind, _ in steps_of(self.expression)[:1]] != ["key"]:
            raise ValueError("a JSON-LD path starts with a type, as in Product.offers.price")
        if self.then_json:
            steps_of(self.then_json)

    def __str__(self) -> str:
        return self.expression

    @property
    def _css(self) -> str:
        return f":scope {self.expression}" if self.expression.startswith((">", "+", "~")) else self.expression

    def select(self, scope: Hit) -> list[Hit]:
        """With no limit on time. `Finder` is the way to run a selector that is not trusted."""
        hits = self._hits(scope)
        if self.containing:
            wanted = folded(self.containing)
            hits = [h for h in hits if wanted in folded(text_of(h) if isinstance(h, Node) else str(h))]
        if self.then_json:
            hits = _within(self.then_json, (self._json_text(hit) for hit in hits))
        return hits

    def _json_text(self, hit: Hit) -> str:
        if not isinstance(hit, Element):
            return str(hit)
        return hit.attr(self.json_attr) or "" if self.json_attr else hit.text

    def _hits(self, scope: Hit) -> list[Hit]:
        if not isinstance(scope, Node):
            return find_json(self.expression, scope) if self.kind == "json" else []
        match self.kind:
            case "css":
                return [scope] if self.expression == ":scope" else _select(scope, self.expression)
            case "xpath":
                return compiled_xpath(self.expression)(scope)
            case "text":
                return with_text(scope, self.expression)
            case "after":
                return after_label(scope, self.expression)
            case "jsonld":
                return find_json_ld(self.expression, scope)
        return _within(self.expression, (each.text for each in scope.select("script:not([src])")))


def _within(path: str, texts: Iterable[str]) -> list[Hit]:
    return [hit for value in values_in(texts) for hit in find_json(path, value)]


def _select(scope: Node, css: str) -> list[Element]:
    """The library searches only below a scope, and `+ tr` is beside it."""
    if not (step := _SIBLING.match(css)):
        return scope.select(f":scope {css}" if css.startswith(">") else css)
    later = (node for node in scope.next_siblings if isinstance(node, Element))
    found = [each for each in islice(later, 1 if step[1] == "+" else None) if each.matches(step[2])]
    rest = css[step.end() :].strip()
    return list(dict.fromkeys(hit for each in found for hit in _select(each, rest))) if rest else found


def kind_of(expression: str) -> Kind:
    """No CSS selector starts as these do."""
    if expression.startswith("$"):
        return "json"
    return "xpath" if expression == "." or expression.startswith(("/", "./", "..", "(", "@")) else "css"


def _check_css(expression: str) -> None:
    try:
        turbohtml.parse("").select(expression)
    except ValueError as error:
        if re.search(r"::(text|attr)", expression):
            raise ValueError('leave out "::text" and "::attr()", and name an attribute with "attr"') from None
        if ":contains(" in expression:
            raise ValueError('CSS has no ":contains()"; put "text" beside the selector') from None
        raise ValueError(str(error)) from None
