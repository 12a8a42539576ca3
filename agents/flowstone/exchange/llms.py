"""Writes a crawl's digests as `llms.txt`, a list of its pages, and `llms-full.txt`, their Markdown."""

import itertools
import re
from pathlib import Path
from urllib.parse import quote

from flowstone.archive.metadata import fit, page_title
from flowstone.events.derived import Digest, Document
from flowstone.events.errors import InputError
from flowstone.exchange.stored import StoredCrawl
from flowstone.storage.whole import whole_folder
from flowstone.urls.identity import split

MAX_NOTE = 200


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
