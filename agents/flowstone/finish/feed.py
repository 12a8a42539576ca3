"""The changes that a finished crawl announces.

They are measured from the last good snapshot. The incomplete crawls since then have announced some already,
so each thing starts from the value that consumers last heard of.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from flowstone.events.base import Event, event_id
from flowstone.events.derived import Change, Document, Removal
from flowstone.events.facts import CrawlFetched, CrawlFinished
from flowstone.history import diff
from flowstone.materialize import snapshots
from flowstone.materialize.reader import CrawlReader
from flowstone.streams import oversized


def announced(
    fetched: CrawlFetched, ending: CrawlFinished, sent: Sequence[Event], reader: CrawlReader
) -> list[Change]:
    """`sent` has the crawl's last events, which the tables must have by now."""
    if ending.state != "finished" or ending.replay or not fetched.options.previous:
        return []
    candidates, earlier = itertools.tee(snapshots.series(reader.storage, fetched.series, fetched.crawl_id))
    if (baseline := snapshots.baseline(candidates)) is None:
        return []
    since = list(itertools.takewhile(lambda each: each.crawl_id != baseline.crawl_id, earlier))
    heard = [change for each in reversed(since) for change in each.reader.events(Change)]
    found = dict(diff.by_subject(reader.storage, baseline.crawl_id, fetched.crawl_id))
    # What is missing is gone only if its page was seen without it, or is gone itself.
    seen = {each.url for each in reader.events(Document, fetched.crawl_id) if each.sha256}
    gone = {each.url for each in sent if isinstance(each, Removal)}
    is_whole = ending.is_good and not fetched.skipped and ending.carried == {}
    events = []
    for subject, change in _unheard(found, heard):
        if change.new is None and not (
            is_whole or change.url in gone or (ending.is_good and change.url in seen)
        ):
            continue
        fields: dict[str, Any] = change._asdict() | {
            "fields": tuple(change.fields),
            "healed": tuple(change.healed),
        }
        event = Change(
            **fields,
            id=event_id(fetched.crawl_id, "change", subject, change.new),
            crawl_id=fetched.crawl_id,
            at=fetched.at,
            previous=baseline.crawl_id,
            subject=subject,
            meta=fetched.meta,
        )
        events.append(event if oversized.fits(event) else replace(event, old=None, new=None))
    return events


def _unheard(found: dict[str, diff.Change], heard: list[Change]) -> Iterator[tuple[str, diff.Change]]:
    first, last = {each.subject: each for each in reversed(heard)}, {each.subject: each for each in heard}
    for subject, said in last.items():
        if subject not in found:  # It is as in the baseline again.
            names = said.url, said.site, said.rule, said.key
            found[subject] = diff.Change(said.kind, "changed", *names, [], None, first[subject].old, [])
    for subject, change in found.items():
        if change.change != "failed":
            since = diff.between(change._replace(old=last[subject].new)) if subject in last else change
            yield from [(subject, since)] if since else []
