"""Turns a seed into the start of a crawl: its URLs cleaned, and private ones opened or refused."""

import asyncio
import itertools

import msgspec
from msgspec.structs import replace

from flowstone.events import codec
from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import CrawlFetched
from flowstone.events.seed import Seed
from flowstone.events.work import Hint, Start
from flowstone.memory.palace import Palace
from flowstone.storage.bodies import BodyStore
from flowstone.storage.credentials import conceal
from flowstone.storage.files import Storage
from flowstone.storage.seed_lists import put_list
from flowstone.urls.identity import is_address, seed_url, site_name, site_of, split, without_fragment
from flowstone.urls.scope import Scope
from flowstone.web.guard import Guard

MAX_SEED = 250_000  # bytes; its URLs are repeated in other events
MAX_LOOKUPS = 1000  # Names beyond these are taken to be public, and refused if they are not.
MAX_META = 4096  # bytes; it is repeated in every result
MAX_HINTS = 2000  # they are stored in one row
PRIVATE = "a private address, which this worker refuses. Start it with --allow-private"
NOT_PUBLIC = "a private address, and this crawl is of public ones only"


def checked(seed: Seed, storage: str) -> Seed:
    """The one check of a seed. Cleans its URLs, and moves their secrets to the storage. Raises InputError."""
    seed = conceal(seed, storage)
    urls = dict.fromkeys(map(seed_url, seed.all_urls))
    # With no browser, every route is the same page.
    first, *others = dict.fromkeys(map(without_fragment, urls)) if seed.render == "never" else urls
    seed = replace(seed, url=first, urls=tuple(others))
    Scope.of(first, seed.options)
    if (size := len(msgspec.json.encode(seed.meta))) > MAX_META:
        raise InputError(f"meta has {size:,} bytes, over the limit of {MAX_META:,}.")
    if seed.keep and not seed.every:
        raise InputError("keep is for the snapshots of a schedule. Give every too.")
    if seed.every and seed.extend:
        raise InputError("A schedule makes new snapshots, so it cannot continue one.")
    if seed.rules:
        from flowstone.extract.rules.rulebook import parse_rules

        acting = [rule.name for rule in parse_rules(seed.rules) if rule.actions]
        if acting and seed.render == "never":
            raise InputError(
                f'The rule "{acting[0]}" has "actions", which need a browser, and render is never.'
            )
    if others and len(codec.encode(seed)) > MAX_SEED:
        listed = put_list(seed.all_urls, BodyStore(Storage(storage)))
        seed = replace(seed, urls=(), url_list=listed)
    if (size := len(codec.encode(seed))) > MAX_SEED:
        raise InputError(f"The seed has {size:,} bytes besides its URLs, over the limit of {MAX_SEED:,}.")
    return seed


async def start(
    seed: Seed, urls: tuple[str, ...], crawl_id: str, at: float, guard: Guard, allow_private: bool
) -> Start:
    hosts = enumerate({split(url).host: url for url in urls}.values())
    asked = [url for number, url in hosts if number < MAX_LOOKUPS or is_address(split(url).hostname)]
    verdicts = await asyncio.gather(*(_is_private(guard, url) for url in asked))
    private = tuple(itertools.compress(asked, verdicts))
    allow_private = allow_private and not seed.public_only
    return Start(
        id=event_id(crawl_id, "start", at),
        crawl_id=crawl_id,
        at=at,
        site=site_of(urls[0]),
        urls=seed.all_urls,
        private=private if allow_private else (),
        refused={} if allow_private else dict.fromkeys(private, NOT_PUBLIC if seed.public_only else PRIVATE),
        options=replace(seed.options, rulebook=None, previous=None),
    )


def after(last: CrawlFetched | None, start: Start, seed: Seed) -> Start:
    """Places a crawl behind the last snapshot of its seeds, or with `continue` makes it more of that one."""
    if last is None:
        return start
    start = replace(start, options=replace(start.options, previous=last.crawl_id))
    if seed.extend and seed.crawl_id in (None, last.crawl_id):
        return replace(start, crawl_id=last.crawl_id, round=last.round + 1)
    return start


def with_learned(start: Start, urls: tuple[str, ...], palace: Palace) -> Start:
    """Pins what memory knows of the seeds' sites."""
    sites = dict.fromkeys(map(site_name, urls))
    lessons = (lesson for site in sites for lesson in palace.lessons_of(site, start.at))
    useful = [lesson for lesson in lessons if lesson.subject != "profile" and lesson.value != {"cure": None}]
    useful.sort(key=lambda lesson: lesson.subject.startswith("template:"))
    hints = {
        f"{lesson.site} {lesson.subject}": Hint(lesson.lesson_id, lesson.value, lesson.origin == "learned")
        for lesson in useful[:MAX_HINTS]
    }
    return replace(start, hints=hints)


async def _is_private(guard: Guard, url: str) -> bool:
    try:
        return await guard.is_private(url)
    except FlowstoneError:
        return False  # Its fetch meets the same error, retries, and reports it.
