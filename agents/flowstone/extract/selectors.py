"""The ways in which a rule points at part of a page: CSS, XPath, text, a label, JSON and JSON-LD."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import turbohtml
from turbohtml import Element, Node

from flowstone.content.text import after_label, folded, text_of, with_text
from flowstone.extract.jsonpath import find_json, find_json_ld, steps_of
from flowstone.extract.source import read_json
from flowstone.extract.xpath import check_xpath, compiled_xpath

Kind = Literal["css", "xpath", "text", "after", "json", "jsonld"]
Hit = Any  # an Element, or a JSON value: XPath can give text and numbers too

MAX_LENGTH = 2000


@dataclass(frozen=True)
class Selector:
    """Raises ValueError for an expression that could never run."""

    kind: Kind
    expression: str
    containing: str | None = None  # keeps the elements with this text
    then_json: str | None = None  # a path into the JSON that each hit holds
    trusted: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if len(self.expression) > MAX_LENGTH or not self.expression.strip():
            raise ValueError(f"it must have 1 to {MAX_LENGTH} characters")
        if self.kind == "css":
            _check_css(self._css)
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
        return f":scope {self.expression}" if self.expression.startswith(">") else self.expression

    def select(self, scope: Hit) -> list[Hit]:
        """With no limit on time. `Finder` is the way to run a selector that is not trusted."""
        hits = self._hits(scope)
        if self.containing:
            wanted = folded(self.containing)
            hits = [h for h in hits if wanted in folded(text_of(h) if isinstance(h, Node) else str(h))]
        if self.then_json:
            texts = (hit.text if isinstance(hit, Element) else str(hit) for hit in hits)
            hits = [value for text in texts for value in find_json(self.then_json, read_json(text))]
        return hits

    def _hits(self, scope: Hit) -> list[Hit]:
        if not isinstance(scope, Node):
            return find_json(self.expression, scope) if self.kind == "json" else []
        match self.kind:
            case "css":
                return [scope] if self.expression == ":scope" else scope.select(self._css)
            case "xpath":
                return compiled_xpath(self.expression)(scope)
            case "text":
                return with_text(scope, self.expression)
            case "after":
                return after_label(scope, self.expression)
            case "jsonld":
                return find_json_ld(self.expression, scope)
        return []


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
