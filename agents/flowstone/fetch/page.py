"""A page to look into, and its elements. No I/O."""

import copy
import functools
import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import turbohtml
from turbohtml import Document, Element

from flowstone.content.encoding import decode
from flowstone.content.parse import parent_of, parse_page
from flowstone.content.text import folded, for_layout, matching, text_of, with_text
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Request, Tier
from flowstone.sanitize.links import is_page
from flowstone.urls.identity import resolve


class FetchError(FlowstoneError):
    """`status` is None where no answer came. `is_curable`: a later try may succeed."""

    def __init__(
        self, url: str, reason: str, status: int | None = None, is_curable: bool = False, body: str = ""
    ) -> None:
        super().__init__(url, reason, status)
        self.url, self.reason, self.status, self.is_curable = url, reason, status, is_curable
        self.body = body  # the start of what the site answered

    def __str__(self) -> str:
        return f"Cannot fetch {self.url}: {self.reason.rstrip('.')}."


class _Searchable:
    @property
    def _root(self) -> Document | Element:
        raise NotImplementedError

    def css(self, selector: str) -> "list[Selection]":
        try:
            return [Selection(element) for element in self._root.select(selector)]
        except turbohtml.SelectorSyntaxError as error:
            raise InputError(f"{selector!r} is not a CSS selector: {error}.") from None

    def css_first(self, selector: str) -> "Selection | None":
        return next(iter(self.css(selector)), None)

    def xpath(self, expression: str) -> list[Any]:
        """Elements, or strings for text and attributes. A number or a boolean comes as a list of one."""
        try:
            found: object = self._root.xpath(expression)
        except (ValueError, TypeError) as error:
            raise InputError(f"{expression!r} is not an XPath expression: {error}.") from None
        values = found if isinstance(found, list) else [found]
        return [Selection(value) if isinstance(value, Element) else value for value in values]

    def find_by_text(self, text: str | re.Pattern[str], exact: bool = False) -> "list[Selection]":
        """The innermost elements that show the text. Case and spacing count only in a pattern."""
        if isinstance(text, re.Pattern):
            return [Selection(element) for element in matching(self._root, text)]
        found = with_text(self._root, text)
        return [Selection(each) for each in found if not exact or text_of(each).casefold() == folded(text)]


@dataclass(frozen=True, repr=False)
class Selection(_Searchable):
    """One element. `element` is turbohtml's own, for all that is not here."""

    element: Element

    @property
    def _root(self) -> Element:
        return self.element

    @property
    def tag(self) -> str:
        return self.element.tag

    @property
    def text(self) -> str:
        return text_of(self.element)

    @property
    def html(self) -> str:
        return self.element.html

    @property
    def attrs(self) -> dict[str, str]:
        return {name: self.element.attr(name) or "" for name in self.element.attrs}

    @property
    def selector(self) -> str:
        """CSS that selects this element alone."""
        return self.element.css_path()

    @property
    def parent(self) -> "Selection | None":
        return None if (parent := parent_of(self.element)) is None else Selection(parent)

    def find_similar(self) -> "list[Selection]":
        """The elements that play the same part on the page, such as the other cards of a listing."""
        from flowstone.extract.similar import find_similar

        return [Selection(element) for element in find_similar(self.element)]

    def __getitem__(self, attribute: str) -> str:
        return self.attrs[attribute]

    def __repr__(self) -> str:
        return f"<Selection {self.tag} {self.text[:60]!r}>"


class Headers(Mapping[str, str]):
    """Names are in any case. The values of a repeated header are joined by commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name.lower(), []).append(value)

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(repr=False, eq=False)
class Page(_Searchable):
    """`body` is as served. `html`, `text` and every search see the rendered page, where there is one."""

    url: str  # after redirects
    body: bytes
    media_type: str = "text/html"
    charset: str | None = None
    status: int = 200
    headers: Headers = field(default_factory=Headers)
    rendered: bytes | None = None  # UTF-8
    tier: Tier = "http"
    fetched_at: float = field(default_factory=time.time)
    private: bool = False  # whether its links may lead to private addresses
    unrendered: str | None = None  # why its scripts did not run, or did not finish
    damage: str | None = None
    request: Request | None = None  # as a rule had it asked for
    data: "list[Page]" = field(default_factory=list)  # the JSON that it fetched, if a rule wants that

    @property
    def is_html(self) -> bool:
        return is_page(self.media_type)

    @property
    def content(self) -> tuple[bytes, str | None]:
        """The bytes that searches see, and their charset."""
        return (self.body, self.charset) if self.rendered is None else (self.rendered, "utf-8")

    @functools.cached_property
    def document(self) -> Document:
        return parse_page(*self.content, self.media_type)

    @property
    def _root(self) -> Document:
        return self.document

    @functools.cached_property
    def html(self) -> str:
        """The source, decoded: of a page, or of any other text."""
        return decode(*self.content, self.media_type)

    @property
    def text(self) -> str:
        """What a page reads as, with no markup. Any other file, decoded."""
        root = self.document.root if self.is_html else None
        return self.html if root is None else for_layout(copy.deepcopy(root)).to_text()

    @property
    def title(self) -> str:
        return title.text if (title := self.css_first("title")) else ""

    def json(self) -> Any:
        try:
            return json.loads(self.html)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.url} ({self.media_type}) is not JSON: {error}.") from None

    def urljoin(self, href: str) -> str | None:
        """The absolute URL of a link on this page. None unless it is http or https."""
        base = self.css_first("base[href]") if self.is_html else None
        return resolve(href, (base and resolve(base["href"], self.url)) or self.url)

    def find_similar(self, example: Selection | str) -> list[Selection]:
        """Those like an element, or like the first match of a CSS selector."""
        element = self.css_first(example) if isinstance(example, str) else example
        return element.find_similar() if element else []

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"
