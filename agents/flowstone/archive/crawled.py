"""A stored crawl as an archive's contents: when it ends, at any later time, or before it has ended."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from flowstone.archive.contents import Catalog, Contents
from flowstone.derive.handler import answer
from flowstone.events.base import event_id
from flowstone.events.derived import Document, Links
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, CrawlFetched, CrawlStarted, Failure, Page, Redirect
from flowstone.materialize.reader import CrawlReader, standing
from flowstone.storage.bodies import BodyStore
from flowstone.storage.seed_lists import seeds_of
from flowstone.urls.identity import is_logout, url_key
from flowstone.urls.scope import Scope, is_excluded

DAMAGED = "its stored body is missing or corrupt"
UNREACHED = "the crawl had not reached it"


def contents_of(
    crawl: CrawlFetched | CrawlStarted,
    documents: list[Document],
    failures: list[Failure],
    reader: CrawlReader,
    bodies: BodyStore,
) -> Contents:
    redirects = {redirect.url: redirect.target for redirect in reader.events(Redirect)}
    captured_at = min(document.at for document in documents)
    skipped = crawl.skipped if isinstance(crawl, CrawlFetched) else 0
    seeds = seeds_of(crawl.urls, crawl.options, bodies)
    return Contents(seeds, captured_at, documents, redirects, crawl.options, failures, skipped)


def damaged(documents: Iterable[Document], is_sound: Callable[[str], bool]) -> dict[str, Failure]:
    """By document id."""
    return {
        each.id: damage(each)
        for each in documents
        if not all(map(is_sound, filter(None, (each.sha256, each.slots_sha256))))
    }


def damage(document: Document) -> Failure:
    return Failure(
        id=event_id(document.id, "damaged", document.round),
        crawl_id=document.crawl_id,
        at=document.at,
        url=document.url,
        stage="archive",
        reason=DAMAGED,
        use=document.kind,
        curable=True,
        derivation=document.derivation,
        round=document.round,
    )


def read_crawl(reader: CrawlReader, bodies: BodyStore) -> Contents:
    """Captures that have no document yet are cleaned now, into `bodies`."""
    fetched, derivation = reader.fetched(), reader.shown()
    started = max(reader.events(CrawlStarted), key=lambda each: (each.round, each.at), default=None)
    if fetched and started and started.round > fetched.round:
        fetched = None  # It was continued.
    # Asked first: a crawl that ends while it is read must not pass for whole.
    finished = fetched and not fetched.abandoned and reader.is_complete(fetched, derivation)
    documents, failures = reader.events(Document, derivation), reader.events(Failure, derivation)
    late = [] if finished else list(_derive_rest(reader, documents, derivation, bodies))
    documents += [event for event in late if isinstance(event, Document)]
    failures += [event for event in late if isinstance(event, Failure)]
    crawl = fetched or started
    if not crawl or not any(document.sha256 for document in documents):
        cure = "`flowstone status` says why" if finished else "Run its `flowstone crawl` command to resume it"
        raise FlowstoneError(f"Crawl {reader.crawl_id} has captured nothing to pack. {cure}.")
    contents = contents_of(crawl, documents, standing(failures, documents), reader, bodies)
    if not finished:
        links = [*reader.events(Links, derivation), *(event for event in late if isinstance(event, Links))]
        failures = [*contents.failures, *_unreached(contents, links)]
        contents = dataclasses.replace(contents, failures=failures, unfinished=True)
    return without_lost(contents, bodies.has)


def without_lost(contents: Contents, is_sound: Callable[[str], bool]) -> Contents:
    lost = damaged(contents.documents, is_sound)
    if not lost:
        return contents
    documents = [replace(each, sha256=None) if each.id in lost else each for each in contents.documents]
    # Files that a newer crawl shares outlast a prune, and make no site by themselves.
    kinds = {each.kind for each in documents if each.sha256}
    if not kinds or ("page" not in kinds and any(failure.use == "page" for failure in lost.values())):
        raise FlowstoneError(
            f"Crawl {documents[0].crawl_id} cannot be packed: its bodies were pruned or removed. "
            "Crawl the site again."
        )
    return dataclasses.replace(contents, documents=documents, failures=[*contents.failures, *lost.values()])


def _derive_rest(
    reader: CrawlReader, documents: list[Document], derivation: str, bodies: BodyStore
) -> Iterator[object]:
    answered = {document.capture_id for document in documents}
    captures: list[Page | Asset] = [*reader.events(Page), *reader.events(Asset)]
    for capture in captures:
        if capture.id not in answered:
            yield from answer(replace(capture, rulebook=None, no_digests=True), derivation, bodies)


def _unreached(contents: Contents, links: list[Links]) -> Iterator[Failure]:
    """The seeds, and the links in scope, that have no answer of any kind yet."""
    catalog, options = Catalog(contents), contents.options
    final_urls = {seed: item.document.url for seed in contents.seeds if (item := catalog.find(seed))}
    scopes = {Scope.of(seed, options, final_urls.get(seed)) for seed in contents.seeds}
    answered = [*contents.redirects, *catalog.empty, *(failure.url or "" for failure in contents.failures)]
    seen = {url_key(url) for url in answered if url.startswith(("http://", "https://"))}
    named = [(None, contents.seeds), *sorted((each.source, each.targets) for each in links)]
    for source, url in ((source, url) for source, urls in named for url in urls):
        if url_key(url) in seen or catalog.find(url):
            continue
        seen.add(url_key(url))
        if any(scope.holds(url) for scope in scopes) and not (
            is_excluded(url, options.exclude) or is_logout(url)
        ):
            yield Failure(
                id=url,
                crawl_id="",
                at=0,
                url=url,
                stage="archive",
                reason=UNREACHED,
                referrer=source,
                use="page",
                curable=True,
            )
