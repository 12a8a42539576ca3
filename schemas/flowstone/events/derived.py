"""Derivations: events that can be made again from the facts, with no request to the site."""

from typing import Literal

from flowstone.events.base import Event


class Document(Event, frozen=True, kw_only=True, tag="document"):
    """The one answer to a capture: its script-free form.

    `sha256` names the cleaned body, whose links are absolute. `slots_sha256` names the list of places
    in it where an archive puts its own links; it is null for a body that has none, such as an image.
    """

    derivation: str
    capture_id: str
    url: str
    kind: Literal["page", "asset"]
    media_type: str
    sha256: str | None  # null when the capture could not be cleaned
    slots_sha256: str | None = None
    bytes: int = 0
    title: str = ""
    language: str = ""
    description: str = ""
    icons: tuple[str, ...] = ()
    removed: dict[str, int] = {}
    # The other events derived from this capture, by type, so that a sink knows when it has them all.
    siblings: dict[str, int] = {}


class Links(Event, frozen=True, kw_only=True, tag="links"):
    """The distinct targets of a page's links. A page with very many has several of these."""

    derivation: str
    source: str
    targets: tuple[str, ...]


class Archive(Event, frozen=True, kw_only=True, tag="archive"):
    """`url` is the seed. `path` is a file or an s3:// URL."""

    derivation: str
    url: str
    path: str
    sha256: str
    bytes: int
    entries: int
