"""What any Kafka client may ask of a crawl, on the topic `commands`."""

from typing import Any

import msgspec

from flowstone.events.seed import CrawlId


class _Command(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="command",
    tag=str.lower,
):
    crawl_id: CrawlId


class Pause(_Command, frozen=True):
    """No more URLs are sent out. Requests that are under way are still answered."""


class Resume(_Command, frozen=True):
    """A paused crawl goes on, with the options and rules that it had."""


class Cancel(_Command, frozen=True):
    """The crawl ends as `abandoned`. What it has captured stays."""


class Delete(_Command, frozen=True):
    """Removes the crawl's rows, archives and bodies. A crawl that is running must be stopped first."""


class Replay(_Command, frozen=True, kw_only=True):
    """Derives the crawl again from its facts. With a `replay_id`, sending it again is harmless."""

    rules: tuple[dict[str, Any] | str, ...] = ()  # as in a seed; none keeps the crawl's own
    replay_id: CrawlId | None = None
    strict: bool = False
    no_digests: bool = False
    archive: bool = False
    index: bool | None = None  # null: as in the crawl


Command = Pause | Resume | Cancel | Replay | Delete
