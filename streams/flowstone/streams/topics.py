"""The topics, and which event goes to which."""

from dataclasses import dataclass

from flowstone.events import derived, facts, memory, work
from flowstone.events.base import Event

FOREVER = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
# `delete` frees disk only by whole segments.
SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": "86400000"}
SYNCED = {"flush.messages": "1"}  # for the tiny topics that hold a crawl's end, against a power cut
A_DAY = FOREVER | {"retention.ms": "86400000", "segment.ms": "86400000"}
# A visit waits here while its crawl is stopped. Losing one costs only a second request.
A_MONTH = A_DAY | {"retention.ms": "2592000000"}
CHANGELOG = FOREVER | {"cleanup.policy": "compact,delete", "segment.bytes": str(64 << 20)}
# Read whole when a worker starts with a backlog, so it is compacted early and often.
CHECKPOINTS = {"cleanup.policy": "compact", "segment.bytes": str(1 << 20), "delete.retention.ms": "600000"}

MAX_MESSAGE_BYTES = 900_000  # of key and value; under Kafka's default of 1 MiB

FACTS = ("crawls", "pages", "assets", "redirects", "failures", "memory")
DERIVED = (
    "documents",
    "links",
    "rules",
    "records",
    "extractions",
    "structured",
    "digests",
    "chunks",
    "changes",
    "outputs",
    "archives",
)
EVENTS = (*FACTS, *DERIVED)
PUBLIC = ("seeds", "commands", *EVENTS)
ENDINGS = "endings"  # a `crawl_finished` on its way to the tables, before it is announced on `crawls`
SCHEDULES = "schedules"
CONFIGS = dict.fromkeys(PUBLIC, FOREVER | SMALL_SEGMENTS) | {
    "crawls": FOREVER | SMALL_SEGMENTS | SYNCED,
    "frontier": A_MONTH,
    "replays": A_MONTH,
    "fetches": A_DAY,
    "renders": A_DAY,
    "progress": A_DAY,
    ENDINGS: A_DAY,
    SCHEDULES: CHECKPOINTS | SYNCED,
}
# The topics that each role's agents read.
READS = {
    "frontier": ("seeds", "commands", SCHEDULES, "frontier"),
    "memory": ("memory",),
    "fetch": ("fetches",),
    "render": ("renders",),
    "derive": ("pages", "assets", "replays"),
    "sink": (*EVENTS, ENDINGS),
}
# A table's changelog, and the topic whose partitions it follows.
TABLES = {
    "frontier-table": "frontier",
    "archive-table": "crawls",
    "memory-table": "memory",
    "schedule-table": SCHEDULES,
}
OFFSETS = "offsets"  # see checkpoints.py
UNFINISHED = "unfinished"  # see history/unfinished.py
DECLARED = CONFIGS | dict.fromkeys(TABLES, CHANGELOG)
DECLARED |= {"archive-table": CHANGELOG | SYNCED, OFFSETS: CHECKPOINTS, UNFINISHED: CHECKPOINTS | SYNCED}
# Commands have no key, and keep their order only so.
ONE_PARTITION = ("commands", ENDINGS, UNFINISHED, SCHEDULES)

# An event type's topic, and the field that is its key.
_ROUTES: dict[type[Event], tuple[str, str]] = {
    facts.CrawlStarted: ("crawls", "crawl_id"),
    facts.CrawlPaused: ("crawls", "crawl_id"),
    facts.CrawlFetched: ("crawls", "crawl_id"),
    facts.CrawlFinished: ("crawls", "crawl_id"),
    facts.CrawlReplayed: ("crawls", "crawl_id"),
    facts.CrawlDeleted: ("crawls", "crawl_id"),
    facts.Page: ("pages", "url"),
    facts.Asset: ("assets", "url"),
    facts.Redirect: ("redirects", "url"),
    facts.Failure: ("failures", "crawl_id"),
    memory.Observation: ("memory", "site"),
    memory.Lesson: ("memory", "site"),
    memory.Alert: ("memory", "site"),
    derived.Document: ("documents", "url"),
    derived.Links: ("links", "source"),
    derived.RuleUsed: ("rules", "crawl_id"),
    derived.Record: ("records", "url"),
    derived.Extraction: ("extractions", "url"),
    derived.Doubt: ("extractions", "url"),
    derived.Repair: ("rules", "crawl_id"),
    derived.Structured: ("structured", "url"),
    derived.Digest: ("digests", "url"),
    derived.Chunk: ("chunks", "url"),
    derived.Change: ("changes", "url"),
    derived.Output: ("outputs", "url"),
    derived.Archive: ("archives", "crawl_id"),
    work.Start: ("frontier", "site"),
    work.Derive: ("replays", "id"),
    work.Render: ("renders", "id"),
    work.Progress: ("progress", "crawl_id"),
}
BY_CRAWL = {topic for topic, key in _ROUTES.values() if key == "crawl_id"}


@dataclass(frozen=True, slots=True)
class Addressed:
    """An event for a frontier, named by its site or its partition."""

    event: Event
    site: str | None = None
    partition: int | None = None


Output = Event | Addressed


def route(output: Output) -> tuple[Event, str, str | None, int | None]:
    """The event, its topic, its key and, where it is fixed, its partition."""
    if isinstance(output, Addressed):
        return output.event, "frontier", output.site, output.partition
    if isinstance(output, derived.Removal):
        return output, output.topic, output.url, None
    if isinstance(output, work.Fetch):
        return output, "fetches", output.lane or output.id, None
    if isinstance(output, work.Schedule | work.Run):
        return output, SCHEDULES, f"{output.schedule_id} {type(output).__name__}", None
    topic, field = _ROUTES[type(output)]
    return output, topic, getattr(output, field), None
