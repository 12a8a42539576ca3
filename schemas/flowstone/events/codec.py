"""Events to JSON and back. Unknown fields are ignored; a newer version is refused."""

from typing import Any, Union, get_args

import msgspec

from flowstone.events import derived, facts, memory, work
from flowstone.events.base import VERSION, Event
from flowstone.events.commands import Command
from flowstone.events.errors import InputError
from flowstone.events.seed import Seed

PublicEvent = (
    facts.CrawlStarted
    | facts.CrawlPaused
    | facts.CrawlFetched
    | facts.CrawlFinished
    | facts.CrawlReplayed
    | facts.CrawlDeleted
    | facts.Page
    | facts.Asset
    | facts.Redirect
    | facts.Failure
    | memory.Observation
    | memory.Lesson
    | memory.Alert
    | derived.Document
    | derived.Links
    | derived.RuleUsed
    | derived.Record
    | derived.Extraction
    | derived.Doubt
    | derived.Structured
    | derived.Repair
    | derived.Digest
    | derived.Chunk
    | derived.Change
    | derived.Output
    | derived.Removal
    | derived.Archive
)
WorkEvent = (
    work.Start
    | work.Derive
    | work.Stop
    | work.Tick
    | work.Fetch
    | work.Render
    | work.Visit
    | work.Renewal
    | work.Spilled
    | work.Progress
    | work.Schedule
    | work.Run
)
PUBLIC_EVENTS: tuple[type[Event], ...] = get_args(PublicEvent)

_decoder = msgspec.json.Decoder(Union[PublicEvent, WorkEvent])  # noqa: UP007


class NewerVersionError(InputError):
    """A later Flowstone wrote the event."""


class _Versioned(msgspec.Struct):
    version: int = VERSION


def encode(event: Event | Seed | Command) -> bytes:
    return msgspec.json.encode(event)


def decode(data: bytes) -> Event:
    try:
        try:
            event: Event = _decoder.decode(data)
        except msgspec.ValidationError:
            _check_version(msgspec.json.decode(data, type=_Versioned).version)
            raise
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"not an event: {error}") from None
    _check_version(event.version)
    return event


def decode_seed(data: bytes) -> Seed:
    seed: Seed = _decode_request(data, Seed, "seed")
    if not seed.all_urls:
        raise InputError('not a seed: it has no "url"')
    return seed


def decode_command(data: bytes) -> Command:
    command: Command = _decode_request(data, Command, "command")
    return command


def tag(event_type: type[Event]) -> str:
    return str(event_type.__struct_config__.tag)


def _decode_request(data: bytes, kind: Any, name: str) -> Any:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"not a {name}: {str(error)[:300]}") from None


def _check_version(version: int) -> None:
    if version > VERSION:
        raise NewerVersionError(
            f"An event has format version {version}, and this Flowstone reads up to {VERSION}. Upgrade it."
        )
