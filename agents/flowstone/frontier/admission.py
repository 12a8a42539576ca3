"""Decides which of the URLs that were found join the crawl: scope, depth, nofollow, duplicates and traps."""

import mimetypes
from collections import defaultdict
from collections.abc import Sequence

from flowstone.events.facts import Request
from flowstone.events.work import Purpose, Ref, Start
from flowstone.frontier import duplicates, traps
from flowstone.frontier.crawl import NOFOLLOW, Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import MAX_URL, is_logout, resolve, split, url_key
from flowstone.urls.requests import REPEATED, STOPPED, identity
from flowstone.urls.scope import is_excluded

MAX_AHEAD = 10_000  # waiting pages, at which no further sitemap is read
SLACK = 1000  # URLs taken beyond a page budget, since some will fail
ALWAYS_READ = 3  # so that a small site which just fits its budget is known to be whole
MAX_READS = 50  # of one sitemap, whose URLs keep failing

MAX_SPELLINGS = 4
MAX_NESTING = 8
_FILE_KINDS = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")
_FILE_EXTENSIONS = frozenset(
    [
        "7z",
        "avif",
        "bz2",
        "csv",
        "doc",
        "docx",
        "epub",
        "flac",
        "gpx",
        "gz",
        "ics",
        "kml",
        "m4a",
        "odp",
        "ods",
        "odt",
        "ogg",
        "ppt",
        "pptx",
        "rtf",
        "tar",
        "tgz",
        "tsv",
        "txt",
        "webp",
        "xls",
        "xlsx",
        "xz",
    ]
)


def is_needed(crawl: Crawl, sitemap: Entry) -> bool:
    budget, limit = crawl.budgets[sitemap.seed], crawl.options.max_pages
    if crawl.shares_host(sitemap.seed):
        return True
    if limit is None:
        return budget.open_pages < MAX_AHEAD
    if budget.leased_sitemaps:
        return False
    is_early = budget.sitemaps - budget.open_sitemaps < ALWAYS_READ and budget.open_pages < SLACK
    return budget.open_pages < min(limit - budget.pages, MAX_AHEAD) or (is_early and not sitemap.unread)


def is_surplus(crawl: Crawl, new: Entry) -> bool:
    """For a page or a sitemap that a sitemap lists: whether its seed has enough of them waiting."""
    budget, limit = crawl.budgets[new.seed], crawl.options.max_pages
    waiting = budget.open_pages if new.purpose == "page" else budget.open_sitemaps
    return limit is not None and waiting >= limit - budget.pages + SLACK


def is_worth_rereading(crawl: Crawl, sitemap: Entry) -> bool:
    return bool(sitemap.unread) and sitemap.answered < MAX_READS and not crawl.shares_host(sitemap.seed)


def key_for(url: str, purpose: Purpose) -> str:
    return f"{purpose} {url}" if purpose in ("robots", "sitemap") else url_key(url)


def robots_key(url: str) -> str:
    return key_for(f"{split(url).origin}/robots.txt", "robots")


def wanted(crawl: Crawl, url: str, purpose: Purpose, seed: int, followed: bool = False) -> bool:
    if is_excluded(url, crawl.options.exclude) or ("#" in url and crawl.options.render == "never"):
        return False
    if crawl.options.no_assets and (purpose in ("style", "asset") or _names_a_file(url)):
        return False
    if followed and crawl.options.scope_prefix is None and split(url).host in crawl.scopes[seed].hosts:
        return True
    return purpose != "page" or crawl.scopes[seed].holds(url)


def _is_linked_file(crawl: Crawl, source: Entry, ref: Ref) -> bool:
    """A document or a full-size image is taken from anywhere on the site, and leads no further."""
    is_near = ref.use == "page" and split(ref.url).host in crawl.scopes[source.seed].hosts
    return is_near and source.purpose == "page" and (ref.is_download or _names_a_file(ref.url))


def owner(crawl: Crawl, source: Entry, url: str, purpose: Purpose, followed: bool) -> int | None:
    """The seed that takes a URL which `source` led to, if any does.

    A page or a sitemap is fetched for one seed, but serves every seed that would have fetched it.
    """
    if wanted(crawl, url, purpose, source.seed, followed):
        return source.seed
    for seed in crawl.seeds_over(url) if len(crawl.scopes) > 1 else ():
        shares = source.purpose == "sitemap" or crawl.scopes[seed].holds(source.url)
        opens_no_more = crawl.is_private(source.seed) or not crawl.is_private(seed)
        if shares and opens_no_more and wanted(crawl, url, purpose, seed):
            return seed
    return None


def admit(crawl: Crawl, new: Entry, at: float) -> None:
    if known := crawl.entries.get(new.key):
        _meet_again(crawl, known, new.url, new.purpose, new.depth)
        if not duplicates.is_new_duplicate(crawl, known, new.url, new.purpose):
            return
        new.key, new.duplicate_of = duplicates.duplicate_key(new.url), known.key
    if len(new.url) > MAX_URL:
        new.url, new.key = new.url[:MAX_URL], new.key[:MAX_URL]
        _refuse(crawl, new, f"the URL is longer than {MAX_URL} characters", at)
    elif crawl.options.session and not new.is_seed and is_logout(new.url):
        _refuse(crawl, new, "skipped: it would end the session", at)
    elif new.nesting > MAX_NESTING:
        _refuse(crawl, new, f"frames, stylesheets or sitemaps nest more than {MAX_NESTING} deep", at)
    else:
        crawl.add(new)


def plant(crawl: Crawl, start: Start) -> None:
    """Adds the seeds. One that rules have asked for by POST redirects to the first of those requests."""
    refused = {split(url).host: reason for url, reason in start.refused.items()}
    requests: dict[int, list[Request]] = defaultdict(list)
    for request, numbers in start.requests:
        for number in numbers:
            requests[number].append(request)
    for number, url in enumerate(crawl.urls):
        asked: dict[str, Request | None] = {identity(url, each): each for each in requests.get(number, ())}
        for address, how in (asked or {url: None}).items():
            entry = Entry(key=url_key(address), url=address, seed=number, is_seed=True, request=how)
            if (known := crawl.entries.get(entry.key)) and duplicates.is_new_duplicate(
                crawl, known, address, "page"
            ):
                entry.key, entry.duplicate_of = duplicates.duplicate_key(address), known.key
            if entry.key not in crawl.entries:
                if reason := refused.get(split(url).host):
                    crawl.report(entry, reason, start.at)
                crawl.add(entry)
        if asked and url not in asked and url_key(url) not in crawl.entries:
            first = next(iter(asked))
            entry = Entry(key=url_key(url), url=url, seed=number, state="redirect", target=url_key(first))
            crawl.redirect(entry, duplicates.SEE_OTHER, first, start.at)
            crawl.add(entry)


def follow(crawl: Crawl, source: Entry, refs: Sequence[Ref], at: float, scripted: bool = False) -> int:
    """Admits what a capture or a sitemap refers to. Returns how many of a sitemap's URLs found no room.

    `scripted` says that the links in the page as served have been followed already.
    """
    deepest = crawl.options.max_depth
    shape: tuple[str, int] | None = None
    unread = 0
    for ref in refs:
        is_link = ref.use == "page"
        depth = source.depth + is_link
        key = key_for(ref.url, ref.use)
        known = crawl.entries.get(key)
        if ref.request and ref.request.page and (reason := _why_stopped(crawl, source, ref, known)):
            again = "#again" * bool(known)  # or the capture of that URL would hide the failure
            stop = Entry(
                key=f"after {source.key}",
                url=ref.url[:MAX_URL] + again,
                seed=source.seed,
                referrer=source.url,
            )
            _refuse(crawl, stop, reason, at)
            continue
        if known and source.chain > 1 and not source.cross_links and "?" in key:
            source.cross_links = traps.is_cross_link(source, known)
        is_left = _is_nofollow(crawl, source, ref)
        if known and (is_left or _says_nothing_new(crawl, known, ref, depth)):
            continue
        is_near = deepest is None or depth <= deepest
        seed = owner(crawl, source, ref.url, ref.use, ref.followed) if is_near else None
        is_outside = seed is None and is_near and _is_linked_file(crawl, source, ref)
        if is_outside and not (known or is_left) and wanted(crawl, ref.url, "asset", source.seed):
            file = Entry(
                key=key, url=ref.url, purpose="asset", seed=source.seed, depth=depth, referrer=source.url
            )
            file.is_linked = True
            admit(crawl, file, at)
        if seed is None:
            continue
        if is_left:
            if NOFOLLOW + key not in crawl.entries:
                crawl.add(Entry(key=NOFOLLOW + key, url=ref.url, seed=seed, state="done"))
            continue
        new = Entry(key=key, url=ref.url, purpose=ref.use, seed=seed, depth=depth, referrer=source.url)
        new.nesting, new.followed = 0 if is_link else source.nesting + 1, ref.followed
        new.scripted, new.request = scripted and is_link, ref.request
        trap = None
        if source.purpose == "sitemap" and not known and is_surplus(crawl, new):
            unread += 1
            continue
        if not (known or is_link):
            trap = traps.of_nested(crawl, new)
        elif not known and source.purpose != "sitemap":
            links = (each.url for each in refs if each.use == "page")
            shape = shape or traps.lineage(source.url, links, source.lineage)
            trap = traps.of_link(crawl, source, new, shape)
        if trap:
            _cut(crawl, new, *trap, at)
        else:
            admit(crawl, new, at)
    return unread


def explore(crawl: Crawl, seed: Entry, at: float, with_sitemaps: bool) -> None:
    """Looks for what a site has without linking to it. The seed's redirects have settled the scope."""
    origin, options = split(seed.url).origin, crawl.options
    guesses: list[tuple[str, Purpose, bool]] = []
    if not options.no_archive:
        guesses.append((f"{origin}/favicon.ico", "asset", True))
    # A sitemap says nothing of depth, so it would defeat a depth limit.
    if with_sitemaps and not options.no_sitemaps and options.max_depth is None:
        robots = crawl.entries.get(robots_key(seed.url))
        named = crawl.robots(robots).sitemaps if robots and robots.state == "done" else ()
        urls = [url for name in named if (url := resolve(name, origin))]
        guesses += [(url, "sitemap", not urls) for url in urls or [f"{origin}/sitemap.xml"]]
    for url, purpose, guessed in guesses:
        if wanted(crawl, url, purpose, seed.seed):
            key = key_for(url, purpose)
            admit(crawl, Entry(key=key, url=url, purpose=purpose, seed=seed.seed, guessed=guessed), at)


def reconsider(crawl: Crawl) -> None:
    """Drops the waiting entries that new options leave out, and queues the rest afresh."""
    deepest = crawl.options.max_depth
    for entry in crawl.entries.values():
        if entry.state != "open" or entry.deadline or entry.is_seed or entry.purpose == "robots":
            continue
        if (deepest is not None and entry.depth > deepest) or not wanted(
            crawl, entry.url, entry.purpose, entry.seed, entry.followed
        ):
            with crawl.changing(entry):
                entry.state = "done"
        else:
            crawl.waiting.append(entry)


def switch(entry: Entry, url: str, purpose: Purpose) -> None:
    """Starts an entry afresh under another spelling."""
    entry.tried += ((entry.url, entry.purpose),)
    entry.spares = tuple(spare for spare in entry.spares if spare != (url, purpose))
    entry.url, entry.purpose, entry.state = url, purpose, "open"
    entry.errors, entry.not_before, entry.deadline, entry.curable = 0, 0, 0, False


def _why_stopped(crawl: Crawl, source: Entry, ref: Ref, known: Entry | None) -> str:
    """For a rule's next page."""
    assert ref.request
    if known is source:
        return ref.refusal or REPEATED
    if known and known.seed == source.seed and source.request and known.referrer != source.url:
        is_earlier = known.is_seed or (known.request and 0 < known.request.page < ref.request.page)
        return REPEATED if is_earlier else ""
    if not known and owner(crawl, source, ref.url, "page", followed=True) is None:
        return f"{STOPPED}the next page is outside the crawl's scope"
    return ref.refusal


def _is_nofollow(crawl: Crawl, source: Entry, ref: Ref) -> bool:
    """A seed was asked for by name, so only what a link says of itself counts there."""
    if not ref.nofollow or crawl.options.no_robots_tags:
        return False
    return ref.nofollow == "link" or not source.is_seed


def _says_nothing_new(crawl: Crawl, known: Entry, ref: Ref, depth: int) -> bool:
    if known.state in ("page", "asset"):
        return not duplicates.is_new_duplicate(crawl, known, ref.url, ref.use)
    return known.url == ref.url and known.purpose == ref.use and known.depth <= depth


def _meet_again(crawl: Crawl, known: Entry, url: str, purpose: Purpose, depth: int) -> None:
    if known.state == "open" and depth < known.depth:
        with crawl.changing(known):
            known.depth = depth
    if _would_wait_in_vain(crawl, known, purpose):
        with crawl.changing(known):
            known.spares += ((known.url, known.purpose),)
            known.url, known.purpose = url, purpose
        return
    seen = [(known.url, known.purpose), *known.spares, *known.tried]
    # A file's fetch refuses HTML, so the same URL as a page is worth another try.
    is_new = all(
        url != old or (purpose in ("page", "frame") and use in ("style", "asset")) for old, use in seen
    )
    if is_new and known.state in ("open", "failed") and len(seen) < MAX_SPELLINGS:
        with crawl.changing(known):
            if known.state == "failed":
                switch(known, url, purpose)
            else:
                known.spares += ((url, purpose),)


def _would_wait_in_vain(crawl: Crawl, known: Entry, purpose: Purpose) -> bool:
    """An image that is both shown and linked to must not wait for room in the page budget."""
    waits = known.state == "open" and known.purpose == "page" and not (known.deadline or known.is_seed)
    waits = waits and not known.served
    return waits and purpose != "page" and crawl.options.max_pages is not None and not known.tried


def _cut(crawl: Crawl, new: Entry, trap: str, reason: str, at: float) -> None:
    """One report for a trap, not one for each of its URLs."""
    key, url = f"trap {trap}"[:MAX_URL], new.url[:MAX_URL]
    entry = Entry(key=key, url=url, purpose=new.purpose, seed=new.seed, referrer=new.referrer)
    _refuse(crawl, entry, f"crawler trap: {reason}", at)


def _refuse(crawl: Crawl, entry: Entry, reason: str, at: float) -> None:
    if entry.key not in crawl.entries:
        crawl.report(entry, reason, at)
        crawl.add(entry)


def _names_a_file(url: str) -> bool:
    extension = split(url).path.rpartition(".")[2].lower()
    return extension in _FILE_EXTENSIONS or mimetypes.types_map.get(f".{extension}", "").startswith(
        _FILE_KINDS
    )
