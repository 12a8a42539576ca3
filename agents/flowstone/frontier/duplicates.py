"""URLs that may give one page: duplicates such as "/a" and "/a/", and the queries of one path.

Each is fetched and compared. The same page is published once, and a different one is kept.
"""

from flowstone.events.work import Captured, Purpose
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.originals import address
from flowstone.frontier.records import Entry
from flowstone.urls.identity import ENDINGS, ending, url_key
from flowstone.urls.series import parameters

SEE_OTHER = 303  # the status of the redirect that stands for a duplicate
_MAX_NAME = 40  # of a parameter, in a note


def duplicate_key(url: str) -> str:
    return f"twin{ending(url)} {url_key(url)}"


def is_new_duplicate(crawl: Crawl, known: Entry, url: str, purpose: Purpose) -> bool:
    """Whether a link spells the key of `known` in a way that may give another page."""
    return purpose == "page" and not _has_asked(known, url) and duplicate_key(url) not in crawl.entries


def leader(crawl: Crawl, entry: Entry) -> Entry | None:
    """The open entry that this one waits for, so that the plainest URL is the one to be kept."""
    if entry.purpose != "page" or entry.served or not (entry.duplicate_of or "?" in entry.key):
        return None
    first = crawl.entries.get(entry.duplicate_of or address(entry.url))
    # One of another seed, or of a deeper level, may be waiting for a budget or for this very entry.
    if first and first.state == "open" and first.seed == entry.seed and first.depth <= entry.depth:
        return first if first is not entry else None
    return None


def spare_request(crawl: Crawl, entry: Entry, at: float) -> bool:
    """Settles an entry whose answer is known without asking. False if it has to be fetched."""
    if entry.duplicate_of and not entry.served and _has_asked(crawl.entries[entry.duplicate_of], entry.url):
        with crawl.changing(entry):
            entry.state = "done"
        return True
    if "?" not in entry.key or entry.served or entry.followed or not _may_merge(crawl, entry):
        return False
    for page in filter(None, (_bare(crawl, entry), crawl.originals.find(entry.url))):
        against_bare = "?" not in page.key
        if (pairs := _difference(entry, page)) and all(
            crawl.originals.is_idle(pair, scripted=entry.scripted, against_bare=against_bare)
            for pair in pairs
        ):
            for pair in pairs:
                name = pair.partition("=")[0][:_MAX_NAME]
                crawl.note(f"?{name}= has changed no page, so more such links are not fetched")
            with crawl.changing(entry):
                _point(crawl, entry, page, at)
            return True
    return False


def original(crawl: Crawl, entry: Entry, captured: Captured, *, is_final: bool) -> Entry | None:
    """The page that a capture repeats. Unless it `is_final`, a browser may yet make something else of it."""
    if entry.duplicate_of and not crawl.is_reused(entry):
        for variant in _variants(crawl, entry):
            if variant.state in ("page", "asset") and variant.fingerprint == fingerprint(captured):
                return variant
    if not (captured.fingerprint and _may_merge(crawl, entry)):
        return None
    served = captured.fingerprint
    rendered = "" if captured.static else captured.rendered_fingerprint
    for page in _bare(crawl, entry), crawl.originals.find(entry.url, served, *filter(None, [rendered])):
        if page is None or page.fingerprint != served:
            continue
        # "?search=" opens an empty form, which is not worth a browser.
        pairs = _difference(entry, page)
        if pairs and all(pair.endswith("=") for pair in pairs):
            return page
        is_rendered = captured.rendered_sha256 is not None and not captured.static
        if (
            is_final
            and not captured.unrendered
            and (not is_rendered or "" != rendered == page.rendered_fingerprint)
        ):
            return page
    return None


def fingerprint(captured: Captured) -> str:
    return captured.fingerprint or captured.sha256[:24]


def merge(crawl: Crawl, entry: Entry, page: Entry, at: float) -> None:
    """Call it inside `crawl.changing`."""
    entry.compared = _difference(entry, page)
    # An archive leads a duplicate to its page by itself, if there is only one to choose from.
    if entry.duplicate_of == page.key and len(_variants(crawl, entry)) == 1:
        entry.state, entry.served = "done", None
    else:
        _point(crawl, entry, page, at)


def tell_apart(crawl: Crawl, entry: Entry) -> None:
    """For a page that is kept: its query may be what makes it differ. Call it inside `crawl.changing`."""
    if page := _bare(crawl, entry) or crawl.originals.find(entry.url):
        entry.compared = _difference(entry, page)


def _point(crawl: Crawl, entry: Entry, page: Entry, at: float) -> None:
    crawl.redirect(entry, SEE_OTHER, page.url, at)
    entry.state, entry.target, entry.served = "redirect", page.key, None


def _may_merge(crawl: Crawl, entry: Entry) -> bool:
    return entry.purpose == "page" and not entry.is_seed and not crawl.is_reused(entry)


def _bare(crawl: Crawl, entry: Entry) -> Entry | None:
    page = crawl.entries.get(address(entry.url)) if "?" in entry.key else None
    return page if page and page.state == "page" else None


def _variants(crawl: Crawl, entry: Entry) -> list[Entry]:
    keys = entry.duplicate_of, *(f"twin{each} {entry.duplicate_of}" for each in ENDINGS)
    return [crawl.entries[key] for key in keys if key in crawl.entries and key != entry.key]


def _has_asked(known: Entry, url: str) -> bool:
    if url == known.url:
        return True
    return ending(url) in map(ending, (known.url, *known.redirected, *(tried for tried, _ in known.tried)))


def _difference(one: Entry, other: Entry) -> tuple[str, ...]:
    return tuple(sorted(parameters(one.url) ^ parameters(other.url)))
