"""Writes a crawl as a folder that a browser opens from disk."""

from html import escape
from pathlib import Path

from flowstone.archive.metadata import page_title
from flowstone.exchange.stored import StoredCrawl
from flowstone.exchange.tree import Tree
from flowstone.storage.whole import whole_folder
from flowstone.urls.paths import href

INDEX = "index.html"

_HEAD = (
    '<!DOCTYPE html>\n<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<style>:root{color-scheme:light dark}body{font:1rem/1.6 system-ui,sans-serif;max-width:44rem;"
    "margin:3rem auto;padding:0 1rem;overflow-wrap:anywhere}</style>"
)


def write_folder(crawl: StoredCrawl, target: Path) -> int:
    with whole_folder(target) as root:
        catalog = crawl.catalog()
        tree = Tree(crawl, catalog, {item.path: item.media_type for item in catalog.items}, INDEX)
        for item in tree.items:
            tree.write(root, item, tree.body(item))
        title = escape(crawl.seeds[0])
        rows = "".join(
            f'<li><a href="{href(INDEX, tree.paths[item.path])}" dir="auto">'
            f"{escape(page_title(item.document))}</a></li>\n"
            for item in tree.listed()
        )
        page = f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1><ul>\n{rows}</ul>\n"
        (root / INDEX).write_bytes(page.encode())
    return len(tree.items)
