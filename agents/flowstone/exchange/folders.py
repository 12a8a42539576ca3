"""Writes a crawl as a folder of files: pages that a browser opens from disk, Markdown, or llms.txt."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from flowstone.archive.contents import Catalog, Item
from flowstone.archive.metadata import fit, page_title
from flowstone.compress.html.markdown import tidy_tables
from flowstone.content.parse import parse_page
from flowstone.events.derived import Digest, Document
from flowstone.events.errors import InputError
from flowstone.exchange.inlining import inlined
from flowstone.exchange.names import disk_paths
from flowstone.exchange.stored import StoredCrawl
from flowstone.sanitize.slots import localize
from flowstone.storage.whole import whole_folder
from flowstone.urls.identity import split
from flowstone.urls.paths import href

INDEX = "index.html"

_HEAD = (
    '<!DOCTYPE html>\n<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<style>:root{color-scheme:light dark}body{font:1rem/1.6 system-ui,sans-serif;max-width:44rem;"
    "margin:3rem auto;padding:0 1rem;overflow-wrap:anywhere}</style>"
)

MD_INDEX = "index.md"

_STYLING = ("text/css", "font/", "application/font", "application/x-font", "application/vnd.ms-fontobject")

MAX_NOTE = 200


class Tree:
    """`media_types` holds, by archive path, what each file will be. Other items are left out."""

    def __init__(
        self, crawl: StoredCrawl, catalog: Catalog, media_types: Mapping[str, str], index: str
    ) -> None:
        self._crawl, self._catalog = crawl, catalog
        self.paths = disk_paths(media_types, index)
        self.items = [item for item in catalog.items if item.path in self.paths]

    def body(self, item: Item, inline: bool = False) -> Iterable[bytes]:
        """`inline` is for a browser that opens it from disk."""
        linked: dict[str, Item] = {}
        bodies, source = self._crawl.bodies, self.paths[item.path]
        if item.document.slots_sha256 is None:
            return bodies.chunks(item.sha256)

        def locate(url: str) -> str | None:
            found = self._catalog.find(url)
            path = found and self.paths.get(found.path)
            if not (found and path):
                return None
            linked[href(source, path)] = found
            return href(source, path) + self._catalog.fragment(url)

        @functools.cache
        def read(link: str) -> tuple[str, bytes] | None:
            return (linked[link].media_type, bodies.get(linked[link].sha256)) if link in linked else None

        body = localize(bodies.get(item.sha256), bodies.get(item.document.slots_sha256), locate)[0]
        return [inlined(body, read) if inline else body]

    def listed(self) -> list[Item]:
        """For an index: the seeds, then every page."""
        seeds = [item for seed in self._crawl.seeds if (item := self._catalog.find(seed))]
        pages = [item for item in self.items if item.is_page] or self.items
        return list({item.path: item for item in [*seeds, *pages] if item.path in self.paths}.values())

    def write(self, root: Path, item: Item, body: Iterable[bytes]) -> None:
        path = root / self.paths[item.path]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.writelines(body)


def write_folder(crawl: StoredCrawl, target: Path) -> int:
    with whole_folder(target) as root:
        catalog = crawl.catalog()
        tree = Tree(crawl, catalog, {item.path: item.media_type for item in catalog.items}, INDEX)
        for item in tree.items:
            tree.write(root, item, tree.body(item, inline=True))
        title = escape(crawl.seeds[0])
        rows = "".join(
            f'<li><a href="{href(INDEX, tree.paths[item.path])}" dir="auto">'
            f"{escape(page_title(item.document))}</a></li>\n"
            for item in tree.listed()
        )
        page = f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1><ul>\n{rows}</ul>\n"
        (root / INDEX).write_bytes(page.encode())
    return len(tree.items)


def to_markdown(html: bytes) -> str:
    """Takes a sanitized page, in UTF-8, whose links are final."""
    document = parse_page(html, "utf-8")
    if document.root:
        tidy_tables(document.root)
    return document.to_markdown()


def write_markdown(crawl: StoredCrawl, target: Path) -> int:
    with whole_folder(target) as root:
        catalog = crawl.catalog()
        media_types = {
            item.path: "text/markdown" if item.is_page else item.media_type
            for item in catalog.items
            if not item.media_type.startswith(_STYLING)
        }
        tree = Tree(crawl, catalog, media_types, MD_INDEX)
        for item in tree.items:
            body = tree.body(item)
            if item.is_page:
                # A JSON string is a YAML string too.
                url, title = (
                    json.dumps(t, ensure_ascii=False) for t in (item.document.url, item.document.title)
                )
                text = to_markdown(b"".join(body)).strip()
                body = [f"---\nurl: {url}\ntitle: {title}\n---\n\n{text}\n".encode()]
            tree.write(root, item, body)
        rows = "".join(
            f'<li><a href="{href(MD_INDEX, tree.paths[item.path])}">{escape(page_title(item.document))}</a>'
            for item in tree.listed()
        )
        index = parse_page(f"<h1>{escape(crawl.seeds[0])}</h1><ul>{rows}</ul>".encode(), "utf-8")
        (root / MD_INDEX).write_bytes(f"{index.to_markdown().strip()}\n".encode())
    return sum(item.is_page for item in tree.items)


def write_llms(crawl: StoredCrawl, target: Path) -> int:
    """Reads no body, so a pruned crawl will do."""
    digests = sorted(crawl.reader.events(Digest, crawl.derivation), key=lambda each: (each.url, each.part))
    parts = {url: list(group) for url, group in itertools.groupby(digests, lambda each: each.url)}
    documents = crawl.reader.events(Document, crawl.derivation)
    pages = [each for each in documents if each.kind == "page" and each.url in parts]
    if not pages:
        crawl_id = crawl.reader.crawl_id
        raise InputError(
            f"Crawl {crawl_id} has no digest of a page. `flowstone replay {crawl_id}` makes them."
        )
    pages.sort(key=lambda page: (_folder(page), page.url))
    front = min(pages, key=lambda page: (page.url not in crawl.seeds, len(page.url)))
    head = f"# {_plain(page_title(front))}\n\n"
    if note := _plain(fit(front.description, MAX_NOTE)):
        head += f"> {note}\n\n"
    with (
        whole_folder(target) as root,
        (root / "llms.txt").open("w", encoding="utf-8", newline="") as listing,
        (root / "llms-full.txt").open("w", encoding="utf-8", newline="") as full,
    ):
        listing.write(head)
        full.write(head)
        for folder, members in itertools.groupby(pages, _folder):
            listing.write(f"## {_plain(folder)}\n\n")
            for page in members:
                url, title = quote(page.url, safe="%/:?#@!$&'*+,;=~"), _plain(page_title(page))
                note = _plain(fit(page.description, MAX_NOTE))
                listing.write(f"- [{title}]({url}){f': {note}' if note else ''}\n")
                markdown = "".join(each.markdown for each in parts[page.url]).strip()
                full.write(f"---\n\nTitle: {title}\nSource: {url}\n\n{markdown}\n\n")
            listing.write("\n")
    return len(pages)


def _folder(page: Document) -> str:
    address = split(page.url)
    return f"{address.host}{address.path.rpartition('/')[0]}/"


def _plain(text: str) -> str:
    """A site's own words make no link and no markup."""
    return re.sub(r"[\\\[\]<>`*]", r"\\\g<0>", text)
