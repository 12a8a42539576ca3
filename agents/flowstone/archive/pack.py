"""Packs documents into a ZIM file. The same contents, in any order, give the same bytes.

This is where links become final: only now is it known which URLs were captured.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from flowstone.archive import index, record
from flowstone.archive.contents import EMPTY_SHA256, Catalog, Contents, Item
from flowstone.archive.front import front_page
from flowstone.archive.metadata import SIDE, illustration, metadata, page_title
from flowstone.content import office
from flowstone.events.errors import FlowstoneError
from flowstone.sanitize.slots import localize
from flowstone.storage.bodies import BodyStore
from flowstone.urls.paths import href
from flowstone.zim.layout import METADATA
from flowstone.zim.writer import LEVEL, Writer

_METADATA_TYPE = "text/plain;charset=utf-8"

Locate = Callable[[str], str | None]


@dataclass(frozen=True)
class Packed:
    entries: int  # redirects and metadata included
    bytes: int
    sha256: str
    missing: tuple[str, ...]  # assets that a packed document embeds and that were not captured
    unindexed: str | None = None  # why it has no search index, if one was wanted


def pack(
    contents: Contents, bodies: BodyStore, target: Path, *, level: int = LEVEL, threads: int | None = None
) -> Packed:
    """On any error, a file already at `target` is left as it was."""
    catalog = Catalog(contents)
    if not catalog.items:
        seed = f" from {min(contents.seeds)}" if contents.seeds else ""
        raise FlowstoneError(f"Nothing was captured{seed}, so there is no archive to write.")
    front = front_page(contents.seeds, catalog, contents.label)
    media_types = [item.media_type for item in catalog.items] + (["text/html"] if front.page else [])
    missing: dict[str, str] = {}
    described = metadata(front.site, contents.captured_at, media_types)
    language = described["Language"].partition(",")[0]
    all_types = [*media_types, _METADATA_TYPE, "image/png", index.MEDIA_TYPE]

    def is_searched(item: Item) -> bool:
        return item.is_page and (contents.options.no_robots_tags or not item.document.noindex)

    any_searched = any(map(is_searched, catalog.items)) or not any(item.is_page for item in catalog.items)
    with (
        Writer(target, all_types, level=level, threads=threads) as writer,
        index.Index(target.parent, language, wanted=not contents.options.no_index) as search,
    ):
        if not any_searched:
            search.forgo(index.ALL_NOINDEX)
        for folder, items in itertools.groupby(catalog.items, lambda item: item.path.rpartition("/")[0]):
            locate = _locator(catalog, folder)
            for item in items:
                title = page_title(item.document) if item.is_page else ""
                body = _body(item, bodies, locate, missing)
                if is_searched(item):
                    body = [page := b"".join(body)]
                    search.add(item.path, title, item.media_type, page)
                elif _is_searched_pdf(item):
                    body = [file := b"".join(body)]
                    search.add_pdf(item.path, file)
                writer.add(item.path, item.media_type, body, title=title, front=is_searched(item))
        if front.page:
            search.add(front.path, front.site.title, "text/html", b"")  # its text is other pages' titles
            writer.add(front.path, "text/html", [front.page], title=front.site.title, front=any_searched)
        for alias, path in catalog.aliases().items():
            writer.redirect(alias, path)
        crawl = record.record(contents, catalog, missing, front.path)
        writer.add(record.NAME, _METADATA_TYPE, [crawl], namespace=METADATA)
        icon = contents.label.icon or illustration(front.site.page, catalog, bodies)
        writer.add(f"Illustration_{SIDE}x{SIDE}@1", "image/png", [icon], namespace=METADATA)
        described["Tags"] = f"_ftindex:{'yes' if search.write(writer) else 'no'}"
        for name, value in described.items():
            writer.add(name, _METADATA_TYPE, [value.encode()], namespace=METADATA)
        written = writer.finish(front.path)
    return Packed(*written, tuple(sorted(missing)), search.problem)


def _is_searched_pdf(item: Item) -> bool:
    document = item.document
    return office.kind_of(document.media_type, document.url) == "pdf" and document.bytes <= office.MAX_FILE


def _locator(catalog: Catalog, folder: str) -> Locate:
    """The pages of one folder repeat each other's links, and spell them alike."""

    @functools.lru_cache(maxsize=1 << 16)
    def locate(url: str) -> str | None:
        item = catalog.find(url)
        return href(f"{folder}/", item.path) + catalog.fragment(url) if item else None

    return locate


def _body(item: Item, bodies: BodyStore, locate: Locate, missing: dict[str, str]) -> Iterable[bytes]:
    """Never empty: zimcheck takes an empty entry for a failed download."""
    if item.sha256 == EMPTY_SHA256:
        return [b"\n"]
    if item.document.slots_sha256 is None:
        return bodies.chunks(item.sha256)
    body, absent = localize(bodies.get(item.sha256), bodies.get(item.document.slots_sha256), locate)
    for url in absent:
        missing.setdefault(url, item.path)
    return [body or b"\n"]
