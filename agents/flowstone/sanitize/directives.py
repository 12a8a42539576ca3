"""What a page asks of crawlers, in its X-Robots-Tag headers and its robots meta tags."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turbohtml import Document

from flowstone.events.seed import Options

# "googlebot: noindex" addresses one crawler, but these directives take a value after their colon.
_AGENT = re.compile(r"\s*(?!max-|unavailable_after)([a-z][\w-]*)\s*:")
_WORD = re.compile(r"[^\s,;]+")


class Directives(NamedTuple):
    nofollow: bool = False
    noindex: bool = False


def directives_of(
    headers: Iterable[tuple[str, str]], document: Document | None, options: Options | None = None
) -> Directives:
    """Those for every crawler, for Flowstone, and for the product that `options.user_agent` names."""
    if options and options.no_robots_tags:
        return Directives()
    product = (options and options.user_agent) or ""
    ours = {"robots", "flowstone", re.split(r"[/\s]", product.lower())[0] or "robots"}
    words: set[str] = set()
    for name, value in headers:
        if name.lower() == "x-robots-tag":
            words.update(_addressed(value.lower(), ours))
    for meta in document.select("meta[name][content]") if document else ():
        if (meta.attr("name") or "").strip().lower() in ours and not meta.closest("template,noscript"):
            words.update(_words((meta.attr("content") or "").lower()))
    return Directives(bool(words & {"nofollow", "none"}), bool(words & {"noindex", "none"}))


def _addressed(header: str, ours: set[str]) -> Iterator[str]:
    agent = "robots"
    for part in header.split(","):
        if named := _AGENT.match(part):
            agent, part = named[1], part[named.end() :]
        if agent in ours:
            yield from _words(part)


def _words(text: str) -> list[str]:
    # The "none" of "max-image-preview: none" is a value.
    return _WORD.findall(re.sub(r":\s+", ":", text))
