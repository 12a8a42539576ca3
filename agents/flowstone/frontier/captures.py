"""What a whole body does to its crawl: its links are followed, and it is published or held.

A held body stays in its entry, until a browser has seen its template or robots.txt has allowed it.
"""

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Captured, Hint, Visit
from flowstone.frontier import admission, duplicates, lessons, sampling, traps
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.sanitize.page import MAX_TITLE
from flowstone.urls.identity import site_name, url_key
from flowstone.urls.scope import is_excluded

MAX_TAGGED = 200  # sites
_OF_PAGES = ("rendered_sha256", "static", "unrendered", "patch_sha256", "damage")


def receive(crawl: Crawl, entry: Entry, visit: Visit, captured: Captured) -> None:
    is_counted = entry.purpose == "page" and not entry.served
    over_budget = is_counted and crawl.budgets[entry.seed].out_of_pages(crawl.options)
    unwanted = not captured.is_page and crawl.options.no_assets and not (entry.is_seed or entry.followed)
    if over_budget or unwanted:
        with crawl.changing(entry):
            entry.answer(visit.attempt)
            entry.state = "done" if unwanted else "open"
        return
    traps.read(crawl, entry, captured)
    original = duplicates.original(crawl, entry, captured, is_final=False)
    # A repeat has the links of its original, but for new session ids, or relative links that lead astray.
    if entry.is_seed or not duplicates.original(crawl, entry, captured, is_final=True):
        admission.follow(crawl, entry, captured.refs, visit.at, scripted=entry.served is not None)
        _hold_files(crawl, captured.loaded, visit.at)
        _hold_data(crawl, entry, captured.data, visit.at)
    if entry.is_seed and captured.is_page:
        admission.explore(crawl, entry, visit.at, with_sitemaps=not captured.guided)
    if captured.tags:
        _recognize(crawl, site_name(entry.url), captured.tags, visit.similar_site)
    choice = sampling.Choice("accept")
    if visit.stage == "fetch" and captured.template and not original:
        choice = sampling.choose(crawl, entry, captured.template, captured)
    with crawl.changing(entry):
        entry.answer(visit.attempt)
        entry.template = entry.template or captured.template
        if entry.sample == "taken":
            sampling.record(crawl, entry, captured, visit.at)
        if choice.hint:
            lessons.apply(entry, choice.hint)
        _hold(entry, captured, visit.at)
        if choice.action == "accept":
            _publish(crawl, entry)


def release(crawl: Crawl, entry: Entry) -> None:
    """Publishes a held body as it is."""
    with crawl.changing(entry):
        _publish(crawl, entry)


def release_early(crawl: Crawl, entry: Entry) -> None:
    """Publishes a held page as its crawl ends, and owns up if it was still meant for a browser."""
    assert entry.served
    if (
        entry.sample == "taken"
        or sampling.choose(crawl, entry, entry.template, entry.served).action != "accept"
    ):
        entry.served = replace(entry.served, unrendered="the crawl ended before a browser had seen it")
    release(crawl, entry)


def _recognize(crawl: Crawl, site: str, tags: tuple[str, ...], similar_site: Hint | None) -> None:
    if site not in crawl.record.tags and len(crawl.record.tags) < MAX_TAGGED and not crawl.options.no_memory:
        crawl.record.tags[site] = tags
        if similar_site:
            crawl.record.hints[f"{site} kin"] = similar_site
        crawl.save()


def _hold(entry: Entry, captured: Captured, at: float) -> None:
    entry.served, entry.served_at = (
        replace(captured, refs=(), loaded={}, data={}, passages=(), study=None),
        at,
    )
    entry.bytes = captured.bytes


def _hold_files(crawl: Crawl, loaded: dict[str, Captured], at: float) -> None:
    """What the browser loaded is not fetched again. A stylesheet may make another of them wanted."""
    left = dict(loaded)
    while wanted := [(url, entry) for url in left if (entry := _awaiting(crawl, url))]:
        for url, entry in wanted:
            captured = left.pop(url)
            admission.follow(crawl, entry, captured.refs, at)
            with crawl.changing(entry):
                _hold(entry, captured, at)


def _hold_data(crawl: Crawl, page: Entry, data: dict[str, Captured], at: float) -> None:
    """The JSON that a page fetched for itself is captured, wherever it came from."""
    for url, captured in data.items():
        if (key := url_key(url)) not in crawl.entries and not is_excluded(url, crawl.options.exclude):
            entry = Entry(
                key=key, url=url, seed=page.seed, depth=page.depth, referrer=page.url, followed=True
            )
            admission.follow(crawl, entry, captured.refs, at)
            _hold(entry, captured, at)
            crawl.add(entry)


def _awaiting(crawl: Crawl, url: str) -> Entry | None:
    entry = crawl.entries.get(admission.key_for(url, "asset"))
    if entry and entry.state == "open" and not (entry.deadline or entry.served) and entry.url == url:
        return entry if entry.purpose in ("style", "asset") else None
    return None


def _publish(crawl: Crawl, entry: Entry) -> None:
    captured = entry.served
    assert captured
    if original := duplicates.original(crawl, entry, captured, is_final=True):
        duplicates.merge(crawl, entry, original, entry.served_at)
        return
    names = ("status", "headers", "media_type", "charset", "sha256", "bytes")
    fields = {name: getattr(captured, name) for name in names}
    fields |= {"id": event_id(crawl.id, "capture", entry.key), "crawl_id": crawl.id, "at": entry.served_at}
    fields |= {"url": entry.url, "referrer": entry.referrer, "depth": entry.depth, "tier": entry.tier}
    fields |= {
        "request": entry.request,
        "chunk_tokens": crawl.options.chunk_tokens,
        "meta": crawl.options.meta,
    }
    fields |= {"rulebook": crawl.options.rulebook, "no_digests": crawl.options.no_digests}
    fields |= {"lessons": entry.lessons, "round": 0 if crawl.is_reused(entry) else crawl.record.round}
    if captured.is_page:
        duplicates.tell_apart(crawl, entry)
        fields |= {name: getattr(captured, name) for name in _OF_PAGES}
        if entry.template and not captured.rendered_sha256 and not crawl.templates[entry.template]["changed"]:
            study = sampling.study_of(crawl, entry, entry.template)
            fields["patch_sha256"] = study.patch if study.samples >= sampling.FIRST_SAMPLES else None
        crawl.journal.events.append(Page(**fields, title=captured.title[:MAX_TITLE]))
    else:
        use = "asset" if entry.purpose in ("robots", "sitemap") else entry.purpose
        crawl.journal.events.append(Asset(**fields, use=use))
    entry.state = "page" if captured.is_page else "asset"
    entry.served, entry.served_at, entry.deadline = None, 0, 0
    entry.spares = entry.tried = ()
