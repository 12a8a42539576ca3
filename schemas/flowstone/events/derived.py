"""Derivations: events that can be made again from the facts, with no request to the site."""

from typing import Any, Literal

from flowstone.events.base import Event, Meta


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
    unrendered: str | None = None  # as on the page
    damage: str | None = None  # likewise, or that its template's patch did not fit it
    download_name: str | None = None  # under which the site offers it as a download
    noindex: bool = False  # the site asks that it stay out of search
    nofollow: bool = False  # the page asks that its links be left alone
    # The other events derived from this capture, by type, so that a sink knows when it has them all.
    siblings: dict[str, int] = {}
    round: int = 0  # that of the capture, here and in its siblings


class Links(Event, frozen=True, kw_only=True, tag="links"):
    """The distinct targets of a page's links. A page with very many has several of these."""

    derivation: str
    source: str
    targets: tuple[str, ...]
    round: int = 0


class RuleUsed(Event, frozen=True, kw_only=True, tag="rule"):
    """A rule in force. `columns` gives each field's DuckDB type."""

    derivation: str
    name: str
    definition: dict[str, Any]
    columns: tuple[tuple[str, str], ...]


class Record(Event, frozen=True, kw_only=True, tag="record"):
    """One extracted row. Rows of one site and rule that share a `key` are the same thing."""

    derivation: str
    url: str
    site: str
    rule: str
    position: int  # on its page
    data: dict[str, Any]
    key: str | None = None
    healed: bool = False
    confidence: dict[str, float] = {}  # of each field that was relocated
    entities: tuple[tuple[str, str], ...] = ()  # the kind and value of each that it names
    round: int = 0
    meta: Meta = None


class Extraction(Event, frozen=True, kw_only=True, tag="extraction"):
    """How one rule fared on one capture."""

    derivation: str
    capture_id: str
    url: str
    site: str
    rule: str
    rows: int
    tally: dict[str, Any]
    problems: tuple[dict[str, Any], ...] = ()
    repairs: dict[str, str] = {}
    lost: tuple[str, ...] = ()  # fields that stopped matching and were not found again
    lesson: str | None = None  # where memory supplied the rule or its fingerprints
    round: int = 0


class Doubt(Event, frozen=True, kw_only=True, tag="doubt"):
    """A capture's rows wait for the crawl's end: for a `repair` of the rule, or for their detail pages."""

    derivation: str
    capture_id: str
    url: str
    site: str
    rule: str
    round: int = 0


class Repair(Event, frozen=True, kw_only=True, tag="repair"):
    """New selectors for all the pages of one template, by field. A field that is `lost` is null on them."""

    derivation: str
    url: str  # the first of those pages
    site: str
    rule: str
    rulebook: str
    pages: int
    selectors: dict[str, str]
    confidence: dict[str, float]
    evidence: dict[str, str]
    lost: tuple[str, ...]
    samples: tuple[str, ...]  # the URLs that it was decided from
    applied: bool  # false where the crawl only suggests
    redesign: bool
    round: int = 0


class Structured(Event, frozen=True, kw_only=True, tag="structured"):
    """One thing that a page describes in JSON-LD, microdata or OpenGraph."""

    derivation: str
    url: str
    position: int  # on its page
    format: str
    kind: str | None  # its type, such as Product
    name: str | None
    price: float | None
    currency: str | None
    data: dict[str, Any]
    round: int = 0


class Digest(Event, frozen=True, kw_only=True, tag="digest"):
    """A page's main content as Markdown, or a text file compressed. A long one comes in `parts`, in order."""

    derivation: str
    url: str
    kind: str  # what the body was taken for: html, json, code, log and so on
    title: str
    sha256: str  # of the body, which `retrieve` returns
    content_sha256: str  # of all parts' Markdown, so it stays when only a page's frame changes
    markdown: str
    tokens_before: int  # of the whole body, on part 0 alone; an estimate for HTML
    tokens_after: int  # of this part
    part: int = 0
    parts: int = 1
    round: int = 0
    author: str | None = None
    date: str | None = None  # of publication, as 2026-01-31
    language: str | None = None
    meta: Meta = None


class Chunk(Event, frozen=True, kw_only=True, tag="chunk"):
    """A section of a digest, or a part of a long one, for retrieval."""

    derivation: str
    url: str
    chunk_id: str  # the same in every snapshot, for as long as the URL and the headings are
    position: int
    chunks: int  # of its digest
    title: str
    headings: tuple[str, ...]
    anchor: str | None  # the fragment that leads to it, or to the nearest heading above
    markdown: str
    tokens: int
    content_sha256: str
    author: str | None = None
    date: str | None = None
    language: str | None = None
    round: int = 0
    meta: Meta = None


class Output(Event, frozen=True, kw_only=True, tag="output"):
    """What a stage of the user's own made of a capture."""

    derivation: str
    url: str
    stage: str
    position: int  # among its outputs for the capture
    data: dict[str, Any]
    round: int = 0
    meta: Meta = None


class Change(Event, frozen=True, kw_only=True, tag="change"):
    """How a page, a file, a record or a chunk differs from what it was in the snapshot `previous`."""

    kind: Literal["page", "file", "record", "chunk"]
    change: Literal["added", "changed", "removed"]
    url: str
    site: str | None
    rule: str | None
    key: str | None  # a record's key, or a chunk's id
    fields: tuple[str, ...]  # those that differ
    old: dict[str, Any] | None
    new: dict[str, Any] | None
    healed: tuple[str, ...]
    previous: str
    subject: str  # the same in every change of one thing
    meta: Meta = None


class Removal(Event, frozen=True, kw_only=True, tag="removal"):
    """A page or file of the snapshot `previous` is gone. One goes to each topic that is keyed by its URL."""

    url: str
    previous: str
    topic: str
    deleted: bool = False  # gone because that crawl was deleted, and not from the site


class Archive(Event, frozen=True, kw_only=True, tag="archive"):
    """`url` is the seed. `path` is a file or an s3:// URL."""

    derivation: str
    url: str
    path: str
    sha256: str
    bytes: int
    entries: int
    meta: Meta = None
