"""Tells which remembered row an item or a page is. The name of a saved file says nothing."""

from collections import Counter
from itertools import islice

from turbohtml import Element, Node

from flowstone.content.parse import within
from flowstone.extract.healing import cells
from flowstone.extract.healing.fields import title_of
from flowstone.extract.healing.fingerprints import Fingerprints
from flowstone.extract.source import Source


def page_key(source: Source) -> str:
    if not source.is_saved or source.document is None:
        return source.url
    heading = source.document.select_one("h1")
    return f"{cells.squeeze(heading.text) if heading is not None else title_of(source)}"[: cells.MAX_LENGTH]


def address_of(source: Source) -> str:
    return "file:" if source.is_saved else cells.address_shape(source.url)


class Identities:
    def __init__(self, fingerprints: Fingerprints) -> None:
        pairs = {
            (value, key)
            for fingerprint in fingerprints.fields.values()
            if fingerprint.variety > 0.9 and fingerprint.shapes[:1] in (["a"], ["/"])
            for key, value in fingerprint.known.items()
        }
        counts = Counter(value for value, _ in pairs)
        self._keys: dict[str | None, str] = {value: key for value, key in pairs if counts[value] == 1}

    def of(self, scope: Node, source: Source) -> str | None:
        """The row whose own title, link or the like it has."""
        if not isinstance(scope, Element):
            return page_key(source)
        inside = [scope, *islice(within(scope), 100)]
        said = {text for e in inside for text in (cells.squeeze(e.text), e.attr("href"), e.attr("src"))}
        keys = {self._keys[text] for text in said if text in self._keys}
        return keys.pop() if len(keys) == 1 else None
