"""The page an archive opens on: the seed's own, or else an index of what was captured."""

from html import escape
from typing import NamedTuple
from urllib.parse import unquote

from flowstone.archive.contents import FOLDER_HOST, Catalog, Item, Label
from flowstone.archive.metadata import Site, fit, page_title
from flowstone.urls.identity import split
from flowstone.urls.paths import href

# Every other path starts with a host, and hosts are in lower case.
INDEX_PATH = "Index.html"
MAX_LISTED = 2000

_STYLE = (
    ":root{color-scheme:light dark}body{font:1rem/1.5 system-ui,sans-serif;max-width:44rem;margin:3rem auto;"
    "padding:0 1rem}ul{list-style:none;padding:0}li{margin:.8rem 0;overflow-wrap:anywhere}"
    "small{display:block;opacity:.7}"
)


class Front(NamedTuple):
    path: str
    site: Site
    page: bytes | None  # the page to add at `path`, unless a captured one is there


def front_page(seeds: tuple[str, ...], catalog: Catalog, label: Label | None = None) -> Front:
    label = label or Label()
    seeds = tuple(sorted(set(seeds))) or (catalog.items[0].document.url,)
    starts = [catalog.find(seed) for seed in seeds]
    listed = {item.path: item for item in starts if item}
    all_have_pages = all(item and item.is_page for item in starts)
    if all_have_pages and len(listed) == 1:
        (main,) = listed.values()
        page = main.document
        return Front(main.path, Site(seeds, page.title, page.description, page, label), None)
    if not all_have_pages:
        others = [item for item in catalog.items if item.is_page] or catalog.items
        for item in sorted(others, key=lambda item: (item.path.count("/"), item.path)):
            listed.setdefault(item.path, item)
    items = list(listed.values())
    title = label.title or fit(", ".join(dict.fromkeys(split(seed).host for seed in seeds)), 200)
    first = next((item for item in items if item.is_page), items[0])
    index = _index(title, items, max(MAX_LISTED, len(seeds)))
    return Front(INDEX_PATH, Site(seeds, title, "", first.document, label), index)


def _address(url: str) -> str:
    return unquote(split(url).path) if split(url).host == FOLDER_HOST else url


def _index(title: str, items: list[Item], most: int) -> bytes:
    rows = "".join(
        f'<li><a href="{href(INDEX_PATH, item.path)}" dir="auto">{escape(page_title(item.document))}</a>'
        f"<small>{escape(_address(item.document.url))}</small></li>\n"
        for item in items[:most]
    )
    more = f"<p>And {len(items) - most:,} more.</p>" if len(items) > most else ""
    return (
        '<!DOCTYPE html>\n<html><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1><ul>\n{rows}</ul>{more}</body></html>\n"
    ).encode()
