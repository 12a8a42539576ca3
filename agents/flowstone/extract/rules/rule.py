"""A checked rule. `load.py` builds one and `engine.py` runs it."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote, urlsplit

from flowstone.extract.selectors import Selector
from flowstone.extract.transforms import Step
from flowstone.extract.where import Condition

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
    type: str = "str"  # of one value, after the steps; "json" where it could be anything

    @property
    def column(self) -> str:
        if self.type not in _COLUMN_TYPES:
            return "JSON"
        return _COLUMN_TYPES[self.type] + ("[]" if self.many else "")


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

    def applies_to(self, url: str) -> bool:
        """A glob may match the URL, with or without its scheme, or its path with or without the query."""
        if not self.match:
            return True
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
        return {field.name: field.column for field in self.fields}

    def walk(self) -> Iterator[tuple[str, Field]]:
        """Every field with its dotted path, a parent before its children."""
        return _walk(self.fields, "")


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
