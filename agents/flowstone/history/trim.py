"""Cuts deleted crawls out of the log. Kafka can drop only a partition's start, so some may have to wait."""

import contextlib
import time
from collections import Counter

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import RecordsToDelete

from flowstone.events.seed import crawl_id_for
from flowstone.history.ledger import Ledger
from flowstone.streams.client import Client
from flowstone.streams.finished import place
from flowstone.streams.topics import CONFIGS, SCHEDULES

# What a crawl taught belongs to its site, and Kafka compacts the schedules itself.
TOPICS = tuple(topic for topic in CONFIGS if topic not in ("memory", SCHEDULES))
NOTICE_SECONDS = 7 * 86400  # for which consumers can still read a deleted crawl's removals and changes


class _Header(msgspec.Struct):
    type: str = "seed"
    crawl_id: str | None = None
    at: float = 0
    deleted: bool = False


_decode = msgspec.json.Decoder(_Header).decode


async def trim(client: Client, ledger: Ledger) -> None:
    """Cuts each partition up to its first event that is still needed."""
    if not ledger.deleted:
        return
    partitions = client.partitions(TOPICS)
    async with client.cluster.reader(0.05) as reader:
        reader.assign(partitions)
        starts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
        cuts = await _first_needed(reader, starts, ends, ledger)
    if cuts := {tp: offset for tp, offset in cuts.items() if offset > starts[tp]}:
        async with client.cluster.admin() as admin:
            await admin.delete_records({tp: RecordsToDelete(offset) for tp, offset in cuts.items()})


async def remaining(client: Client, crawl_id: str) -> dict[str, int]:
    """How many of the crawl's events each topic still has, apart from the word of its deletion."""
    counts: Counter[str] = Counter()
    async with contextlib.aclosing(client.records(TOPICS, follow=False)) as records:
        async for record in records:
            header = _header(record)
            if (
                header
                and header.crawl_id == crawl_id
                and not (header.deleted or header.type == "crawl_deleted")
            ):
                counts[client.cluster.short(record.topic)] += 1
    return {topic: counts[topic] for topic in TOPICS if counts[topic]}


async def _first_needed(
    reader: AIOKafkaConsumer,
    starts: dict[TopicPartition, int],
    ends: dict[TopicPartition, int],
    ledger: Ledger,
) -> dict[TopicPartition, int]:
    cuts = dict(starts)
    for tp, offset in starts.items():
        reader.seek(tp, offset)
    unsettled = {tp for tp in starts if starts[tp] < ends[tp]}
    while unsettled:
        for tp, records in (await reader.getmany(*unsettled, timeout_ms=500)).items():
            needed = next((each.offset for each in records if _is_needed(each, ledger)), None)
            cuts[tp] = min(ends[tp], records[-1].offset + 1 if needed is None else needed)
            if needed is not None or cuts[tp] == ends[tp]:
                unsettled.discard(tp)
                reader.pause(tp)
    return cuts


def _is_needed(record: ConsumerRecord, ledger: Ledger) -> bool:
    header = _header(record)
    if header is None or header.type == "crawl_deleted":
        return True
    if header.deleted or (header.type == "change" and header.crawl_id in ledger.deleted):
        return header.at > time.time() - NOTICE_SECONDS
    return header.type != "tick" and header.crawl_id not in ledger.deleted


def _header(record: ConsumerRecord) -> _Header | None:
    try:
        header = _decode(record.value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    if header.crawl_id is None:  # a seed, whose crawl was named after its place in the log
        at = record.timestamp / 1000
        header.crawl_id = crawl_id_for(at, place(record), at)
    return header
