"""A value in a rule and where it stands, so that every complaint names the file, the line and the field."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from flowstone.events.errors import InputError

Trail = tuple[str | int, ...]

# Other scrapers' words, which no likeness of spelling would lead to ours.
_SYNONYMS = {
    "css": "selector",
    "attribute": "attr",
    "multiple": "many",
    "items": "item",
    "container": "item",
    "filter": "where",
    "url": "match",
    "number": "float",
    "string": "str",
    "trim": "strip",
}


@dataclass(frozen=True)
class Place:
    value: Any
    origin: str
    lines: Mapping[Trail, int]
    trail: Trail = ()
    subject: str = "the rule"

    def __getitem__(self, key: str | int) -> "Place":
        return replace(self, value=self.value[key], trail=(*self.trail, key))

    def get(self, key: str) -> "Place | None":
        return self[key] if key in self.value else None

    def about(self, subject: str) -> "Place":
        return replace(self, subject=subject)

    def error(self, complaint: str) -> InputError:
        line = self.lines.get(self.trail)
        return InputError(f"{self.origin}{f':{line}' if line else ''}: {self.subject} {complaint}")

    def wants(self, expected: str) -> InputError:
        key = next((part for part in reversed(self.trail) if isinstance(part, str)), None)
        if key is None or self.subject.endswith(f'{key}"'):
            return self.error(f"must be {expected}, not {self._shown()}.")
        return self.error(f'needs {expected} for "{key}", not {self._shown()}.')

    def _shown(self) -> str:
        if self.value is None:
            return 'nothing (a value that starts with "#" needs quotes)'
        return repr(self.value)[:60]

    @contextmanager
    def checking(self, what: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.error(f"has {what}: {str(error).rstrip('.')}.") from None

    def keys(self, valid: Collection[str] | None = None) -> list[str]:
        if not isinstance(self.value, dict):
            raise self.wants("a mapping of keys to values")
        for key in self.value:
            if valid is not None and key not in valid:
                raise self[key].unknown("key", key, valid)
        return list(self.value)

    def unknown(self, kind: str, word: str, valid: Collection[str]) -> InputError:
        near = difflib.get_close_matches(word.lower()[:100], list(valid), n=1)
        if _SYNONYMS.get(word) in valid:
            near = [_SYNONYMS[word]]
        cure = f'Did you mean "{near[0]}"?' if near else f"Choose from: {', '.join(valid)}."
        return self.error(f'has an unknown {kind} "{word[:100]}". {cure}')

    def each(self) -> list["Place"]:
        """The members of a list. A lone value counts as a list of one."""
        return [self[index] for index in range(len(self.value))] if isinstance(self.value, list) else [self]

    def text(self, *, empty: bool = False) -> str:
        if isinstance(self.value, bool) or not isinstance(self.value, str | int | float):
            raise self.wants("text")
        if self.value == "" and not empty:
            raise self.wants("some text")
        return str(self.value)

    def choice(self, kind: str, valid: Collection[str]) -> str:
        if (word := self.text()) not in valid:
            raise self.unknown(kind, word, valid)
        return word

    def flag(self) -> bool:
        word = str(self.value).lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise self.wants("true or false")
        return word in ("true", "yes", "on")
