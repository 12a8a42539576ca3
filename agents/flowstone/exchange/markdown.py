"""Writes a crawl as Markdown: one file a page, beside the images and downloads that pages link to."""

import json
from html import escape
from pathlib import Path

from flowstone.archive.metadata import page_title
from flowstone.compress.html.markdown import tidy_tables
from flowstone.content.parse import parse_page
from flowstone.exchange.stored import StoredCrawl
from flowstone.exchange.tree import Tree
from flowstone.storage.whole import whole_folder
from flowstone.urls.paths import href

INDEX = "index.md"

_STYLING = ("text/css", "font/", "application/font", "application/x-font", "application/vnd.ms-fontobject")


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
        tree = Tree(crawl, catalog, media_types, INDEX)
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
            f'<li><a href="{href(INDEX, tree.paths[item.path])}">{escape(page_title(item.document))}</a>'
            for item in tree.listed()
        )
        index = parse_page(f"<h1>{escape(crawl.seeds[0])}</h1><ul>{rows}</ul>".encode(), "utf-8")
        (root / INDEX).write_bytes(f"{index.to_markdown().strip()}\n".encode())
    return sum(item.is_page for item in tree.items)
