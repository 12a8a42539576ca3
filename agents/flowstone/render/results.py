"""What a tab hands back."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Received:
    """A response as the browser got it. Header names are in lower case."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass(frozen=True)
class Trouble:
    """Why a page may not be whole. One that `is_grave` counts even where the page looks complete."""

    reason: str
    is_grave: bool


@dataclass(frozen=True)
class Rendered:
    html: bytes  # the frozen DOM, as UTF-8, with its doctype
    # What freezing did that the served page lacks: shadow roots, canvases, panels shown, banners removed.
    mended: int = 0
    document: Received | None = None  # only where the tab fetched the page itself
    loaded: dict[str, Received] = field(default_factory=dict)  # by URL: whole 200 responses for its files
    trouble: Trouble | None = None


class Unreadable(Exception):
    """The page's own doing, so another try would end the same way. The message is a short reason."""


class TooSlow(Unreadable):
    """But for this one, which more time or a calmer machine may cure."""
