"""Asks a site for one URL, and stores what it answers. `fetch` and `Visitor` do so with no broker.

Light to import: the HTTP client, the parser and the browser are loaded on first use.
"""

import importlib
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from flowstone.fetch.page import FetchError, Page, Selection
    from flowstone.fetch.visitor import Visitor

__all__ = ["FetchError", "Page", "Selection", "Visitor", "fetch"]

TierChoice = Literal["auto", "http", "browser", "stealth"]

_MODULES = {"FetchError": "page", "Visitor": "visitor", "Page": "page", "Selection": "page"}


def fetch(
    url: str,
    tier: TierChoice = "auto",
    *,
    session: str | None = None,
    timeout: float = 30,
    allow_private: bool | None = None,
    robots: bool = True,
) -> "Page":
    """One page, or FetchError. It blocks, in a running event loop too. `Visitor` explains the arguments."""
    from flowstone.fetch.visitor import BlockingVisitor, Visitor

    visitor = Visitor(tier, session=session, timeout=timeout, allow_private=allow_private, robots=robots)
    with BlockingVisitor(visitor) as blocking:
        return blocking.visit(url)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
