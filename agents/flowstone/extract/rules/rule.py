"""A checked rule. `load.py` builds one and `engine.py` runs it."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote, urlsplit

from flowstone.events.facts import Request
from flowstone.extract.selectors import Selector
from flowstone.extract.transforms import Step
from flowstone.extract.where import Condition
from flowstone.urls.requests import target_of

_COLUMN_TYPES = {
    "str": "VARCHAR",
    "int": "BIGINT",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}
_SCHEME = re.compile(r"[a-z*?]+://")


@dataclass(frozen=True)
class Field:
    name: str
    selector: Selector | None = None  # None reads the item itself
    attr: str = "text"
    many: bool = False
    steps: tuple[Step, ...] = ()
    default: Any = None
    fields: tuple["Field", ...] = ()
    entity: str | None = None
    alternatives: tuple["Field", ...] = ()  # of `any`: the first that has a value gives it
    is_constant: bool = False  # its `default` is its value
    is_required: bool = False
    type: str = "str"  # of one value, after the steps; "json" where it could be anything

    @property
    def column(self) -> str:
        if self.type not in _COLUMN_TYPES:
            return "JSON"
        return _COLUMN_TYPES[self.type] + ("[]" if self.many else "")


@dataclass(frozen=True)
class Next:
    source: Field | None  # of the cursor. With none, pages are counted.
    part: str  # query, json or form. With none, the cursor is the next address.
    name: str
    start: int | None
    step: int


@dataclass(frozen=True)
class Action:
    verb: str
    target: Selector | None = None
    value: str = ""
    times: int = 1
    is_open: bool = False  # it is meant to go on to the end, and `times` is only the limit
    seconds: float = 0


@dataclass(frozen=True)
class Detail:
    link: Field
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Expectation:
    min_rows: int = 0
    filled: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    match: tuple[str, ...]
    item: Selector | None
    key: tuple[str, ...]
    follow: tuple[Selector, ...]
    fields: tuple[Field, ...]
    where: Condition | None
    data: dict[str, Any] = dataclasses.field(hash=False, repr=False)
    trusted: bool = dataclasses.field(default=True, compare=False)
    request: Request | None = None
    next: Next | None = None
    actions: tuple[Action, ...] = ()
    detail: Detail | None = None
    expect: Expectation = Expectation()

    @property
    def all_fields(self) -> tuple[Field, ...]:
        return self.fields + (self.detail.fields if self.detail else ())

    @property
    def steers(self) -> bool:
        """Whether it chooses the links that a crawl follows."""
        return bool(self.follow or self.next or self.detail)

    def reads(self, url: str, request: Request | None) -> bool:
        """Not the answer to another rule's request, as where two ask one GraphQL address."""
        origin = request.origin if request else ""
        is_anothers = self.request and origin and origin != self.request.origin
        return self.applies_to(url) and not is_anothers and origin != self.detail_request.origin

    @property
    def detail_request(self) -> Request:
        """Marks its detail pages, so that it does not take them for listings."""
        return Request(origin=f"detail of {self.name}")

    def applies_to(self, url: str) -> bool:
        """A glob may match the URL, with or without its scheme, or its path with or without the query."""
        if not self.match:
            return True
        url = target_of(url)
        whole = url.partition("#")[0]
        path = urlsplit(whole).path
        bare = whole.partition("://")[2]
        forms = {url, whole, bare, path, path + "".join(whole.partition("?")[1:])}
        forms |= {unquote(form) for form in forms}
        return any(fnmatchcase(form, glob) for glob in self.match for form in forms)

    def applies_to_host(self, url: str) -> bool:
        """Whether `match` could hold for some page of the host of `url`."""
        parts = urlsplit(url)
        return not self.match or any(_allows(glob, parts.scheme, parts.netloc) for glob in self.match)

    def columns(self) -> dict[str, str]:
        return {field.name: field.column for field in self.all_fields}

    def walk(self) -> Iterator[tuple[str, Field]]:
        """Every field with its dotted path, a parent before its children."""
        return _walk(self.all_fields, "")


def _walk(fields: tuple[Field, ...], prefix: str) -> Iterator[tuple[str, Field]]:
    for field in fields:
        yield prefix + field.name, field
        yield from _walk(field.fields, f"{prefix}{field.name}.")


def _allows(glob: str, scheme: str, host: str) -> bool:
    if start := _SCHEME.match(glob):
        if not fnmatchcase(f"{scheme}://", start[0]):
            return False
        glob = glob[start.end() :]
    named, slash, _ = glob.partition("/")
    if not named or fnmatchcase(host, named):
        return True
    if slash and ("." in named or ":" in named):
        return False  # "*.shop.example/*" names hosts, though its star could also stand for a path
    before, star, _ = named.partition("*")
    return bool(star) and fnmatchcase(host, before + "*")
