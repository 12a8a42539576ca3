"""The lessons that a crawl was given, what becomes of one that fails, and what the crawl teaches memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from flowstone.events.base import event_id
from flowstone.events.facts import TIERS
from flowstone.events.memory import Observation, Room
from flowstone.events.work import Hint
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import site_name, split
from flowstone.urls.scope import pattern_of
from flowstone.web import tiers
from flowstone.web.pace import Pace

MAX_FAILURES = 3

_ROOMS: dict[str, Room] = {"pace": "requests", "tier": "requests", "failure": "exceptions"}
_PARTICULARS = re.compile(r"https?://\S+|(?<!HTTP )\b\d[\d,.]*")

MAX_TEMPLATES = 200  # for one site: those with the most pages
MAX_OBSERVATIONS = 5000


def failure_subject(reason: str) -> str:
    """The same for like failures."""
    return f"failure:{_PARTICULARS.sub('N', reason)[:120]}"


def room_of(subject: str) -> Room:
    return _ROOMS.get(subject.partition(":")[0], "structures")


def hint(crawl: Crawl, entry: Entry, subject: str) -> Hint | None:
    hints = crawl.record.hints
    return hints.get(f"{site_name(entry.url)} {subject}") if hints else None


def apply(entry: Entry, given: Hint) -> None:
    """Call it inside `crawl.changing`."""
    if given.lesson not in entry.lessons:
        entry.lessons += (given.lesson,)


def judge(crawl: Crawl, entry: Entry, subject: str, worked: bool, at: float) -> None:
    """Reports each failure, and the success that ends a run of them. The rest is reported at the end."""
    key, record = f"{site_name(entry.url)} {subject}", crawl.record
    given = record.hints.get(key)
    if given is None or (worked and key not in record.streaks):
        return
    crawl.journal.events.append(
        Observation(
            id=event_id(crawl.id, subject, entry.key, entry.attempt),
            crawl_id=crawl.id,
            at=at,
            room=room_of(subject),
            site=site_name(entry.url),
            subject=subject,
            outcome="success" if worked else "failure",
            lesson=given.lesson,
            url=entry.url,
        )
    )
    streak = record.streaks.pop(key, 0) + 1
    if not worked:
        record.streaks[key] = streak
        if streak >= MAX_FAILURES:
            del record.hints[key]
            crawl.note(
                f"Lesson {given.lesson} ({subject}) failed {streak} times in a row, and is switched off"
            )
    crawl.save()


class _Finding(NamedTuple):
    subject: str
    value: dict[str, Any]
    url: str
    times: int = 1
    tags: tuple[str, ...] = ()


def observations(crawl: Crawl, paces: Mapping[str, Pace], now: float) -> list[Observation]:
    """`paces` is by host."""
    sites: dict[str, list[Entry]] = defaultdict(list)
    for entry in crawl.entries.values():
        if entry.answered:
            sites[site_name(entry.url)].append(entry)
    found = (each for site, entries in sites.items() for each in _of_site(crawl, site, entries, paces, now))
    return list(islice(found, MAX_OBSERVATIONS))


def _of_site(
    crawl: Crawl, site: str, entries: list[Entry], paces: Mapping[str, Pace], now: float
) -> Iterator[Observation]:
    def observation(subject: str, **fields: Any) -> Observation:
        names: dict[str, Any] = {"room": room_of(subject), "site": site, "subject": subject}
        return Observation(
            id=event_id(crawl.id, crawl.record.round, site, subject),
            crawl_id=crawl.id,
            at=now,
            **names | fields,
        )

    findings = [*_requests(crawl, entries, paces), *_structures(crawl, site, entries), *_exceptions(entries)]
    for each in findings:
        yield observation(
            each.subject, outcome="learned", value=each.value, url=each.url, count=each.times, tags=each.tags
        )
    settled = {each.subject for each in findings}
    for lesson in {lesson for entry in entries if entry.state == "page" for lesson in entry.lessons}:
        key = crawl.hint_keys.get(lesson, "")
        subject = key.partition(" ")[2]
        is_sound = key in crawl.record.hints and key not in crawl.record.streaks
        if is_sound and subject not in settled and subject != "kin":
            yield observation(subject, outcome="success", lesson=lesson)


def _requests(crawl: Crawl, entries: list[Entry], paces: Mapping[str, Pace]) -> Iterator[_Finding]:
    last = entries[-1]
    host = split(last.url).host
    if host in paces and (delay := paces[host].learned()):
        yield _Finding("pace", {"delay": round(delay, 4)}, last.url)
    climbs = crawl.blocks[host]
    # One passed challenge may have left a cookie with which plain HTTP, the faster tier, did the rest.
    enough = tiers.CONVINCING if any(e.state == "page" and e.tier == "http" for e in entries) else 1
    if proven := [tier for tier in TIERS if climbs[tier] >= enough]:
        yield _Finding("tier", {"tier": proven[-1]}, last.url)


def _structures(crawl: Crawl, site: str, entries: list[Entry]) -> Iterator[_Finding]:
    members: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.template:
            members[entry.template].append(entry.url)
    verdicts: Counter[bool] = Counter()
    for template in sorted(members, key=lambda name: -len(members[name]))[:MAX_TEMPLATES]:
        tally, urls = crawl.templates[template], members[template]
        if tally["changed"] or tally["same"]:
            verdicts[bool(tally["changed"])] += len(urls)
            value = {"render": bool(tally["changed"]), "pattern": pattern_of(urls)}
            if not tally["changed"] and template in crawl.studies:
                value["study"] = msgspec.json.decode(msgspec.json.encode(crawl.studies[template]))
            yield _Finding(f"template:{template}", value, min(urls))
    if tags := crawl.record.tags.get(site):
        is_static = verdicts[False] > 20 * verdicts[True] if verdicts else None
        yield _Finding("profile", {"static": is_static}, entries[0].url, tags=tags)


def _exceptions(entries: list[Entry]) -> Iterator[_Finding]:
    alike: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.trouble and not entry.guessed:
            alike[entry.trouble].append(entry)
    for subject, troubled in alike.items():
        cured = [entry for entry in troubled if entry.state not in ("open", "failed")]
        cure: dict[str, Any] | None = None
        if climbed := [entry.tier for entry in cured if entry.block]:
            cure = {"tier": max(climbed, key=TIERS.index)}
        elif tries := max((entry.errors for entry in cured), default=0):
            cure = {"tries": tries + 1}
        yield _Finding(subject, {"cure": cure}, troubled[0].url, len(troubled))
