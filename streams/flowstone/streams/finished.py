"""Tells from the `crawls` topic which messages are done with, where no offset and no checkpoint does.

Where that topic cannot tell, the message counts as unfinished.
"""

import contextlib
from collections import defaultdict

from aiokafka import ConsumerRecord, TopicPartition

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished, CrawlStarted
from flowstone.events.seed import crawl_id_for
from flowstone.events.work import Start
from flowstone.streams.bus import Bus
from flowstone.streams.checkpoints import read_all

# A crawl may finish before the sink, or memory, has read its events in these.
UNAWAITED = ("crawls", "failures", "rules")


class Finished:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._starts: set[str] = set()
        self._begun: dict[str, set[str]] = defaultdict(set)  # each crawl's rounds and replays
        self._ended: dict[str, dict[str, float]] = defaultdict(dict)
        self._deleted: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._starts or self._deleted)

    async def load(self) -> "Finished":
        cluster = self._bus.cluster
        partitions = [
            TopicPartition(cluster.name("crawls"), n) for n in range(self._bus.partitions["crawls"])
        ]
        async with cluster.reader() as reader:
            async for record in read_all(reader, partitions):
                with contextlib.suppress(InputError):
                    self._note(codec.decode(record.value or b""))
        return self

    def holds(self, record: ConsumerRecord) -> bool:
        topic = self._bus.cluster.short(record.topic)
        try:
            if topic == "seeds":
                at = record.timestamp / 1000
                crawl_id = codec.decode_seed(record.value or b"").crawl_id or crawl_id_for(
                    at, place(record), at
                )
                return event_id(crawl_id, "start", at) in self._starts
            event = codec.decode(record.value or b"")
        except InputError:
            return False
        # The frontier's and memory's own tables tell what they have seen.
        if topic == "memory" or isinstance(event, CrawlDeleted | Start):
            return False
        if event.crawl_id in self._deleted:
            return True
        ended = self._ended.get(event.crawl_id)
        if topic in UNAWAITED or not ended:
            return False
        return self._begun[event.crawl_id] <= ended.keys() and event.at <= max(ended.values())

    def _note(self, event: Event) -> None:
        match event:
            case CrawlStarted():
                self._starts.add(event.id)
                self._begun[event.crawl_id].add(f"{event.crawl_id}.{event.round}".removesuffix(".0"))
            case CrawlFetched():
                self._begun[event.crawl_id].add(event.job)
            case CrawlFinished():
                self._ended[event.crawl_id][event.job] = event.at
            case CrawlDeleted():
                self._deleted.add(event.crawl_id)


def place(record: ConsumerRecord) -> str:
    """Ids are made from this, so its wording is fixed."""
    return f"{record.topic}, partition {record.partition}, offset {record.offset}"
