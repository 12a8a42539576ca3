"""What a tab hands back. It is shown a seed's secrets, which scripts need, so its results are masked."""

import dataclasses
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from flowstone.content.media import is_text
from flowstone.events.work import Redirected
from flowstone.storage.credentials import Credentials

if TYPE_CHECKING:
    from flowstone.extract.rules.rule import Action

Landmark = tuple[str | float, ...]  # a text, and the left, right and top of its block


class Exploring(NamedTuple):
    """Asks that a page's controls be tried, and rebuilt."""

    may_request: Callable[[str, bool], Awaitable[bool]]  # takes a URL, and whether it is for data
    wants_landmarks: bool = False


class Acting(NamedTuple):
    """What rules ask of the tab."""

    actions: "tuple[Action, ...]" = ()
    wants: Callable[[str], bool] | None = None  # the JSON that the page fetches from this URL
    delay: float = 0  # before each action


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
    damage: str | None = None  # what a reader could reach on the live page, and cannot on this one
    landmarks: tuple[Landmark, ...] = ()
    sought: str = ""  # the selectors that its scripts looked for
    data: dict[str, Received] = field(default_factory=dict)  # by identity: what `Acting.wants`
    has_acted: bool = False


class Unreadable(Exception):
    """The page's own doing, so another try would end the same way. The message is a short reason."""


class TooSlow(Unreadable):
    """But for this one, which more time or a calmer machine may cure."""


Result = Rendered | Received | Redirected


def masked(credentials: Credentials, result: Result) -> Result:
    if not credentials.secrets:
        return result
    if isinstance(result, Redirected):
        return replace(result, target=credentials.mask_text(result.target))
    if isinstance(result, Received):
        return _masked(credentials, result)
    return dataclasses.replace(
        result,
        html=credentials.mask(result.html),
        damage=result.damage and credentials.mask_text(result.damage),
        sought=credentials.mask_text(result.sought),
        document=result.document and _masked(credentials, result.document),
        loaded={
            credentials.mask_text(url): _masked(credentials, each) for url, each in result.loaded.items()
        },
        data={credentials.mask_text(url): _masked(credentials, each) for url, each in result.data.items()},
    )


def _masked(credentials: Credentials, received: Received) -> Received:
    body = credentials.mask(received.body) if is_text(received.body) else received.body
    return dataclasses.replace(received, headers=credentials.mask_headers(received.headers), body=body)
