"""The remembered rules that `rules suggest` tries first."""

import contextlib
import time
from collections.abc import Iterable

import msgspec

from flowstone.content.template import tags_of
from flowstone.events.errors import FlowstoneError
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.extract.source import Source
from flowstone.memory import stored
from flowstone.memory.palace import Palace, Slot
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.urls.identity import site_name

MAX_HINTS = 20


def hints_for(page: Source) -> list[Rule]:
    if page.document is None:
        return []
    site = site_name(page.url) if page.url.startswith(("http://", "https://")) else ""
    return remembered_rules(Storage(Settings.load().storage), site, tags_of(page.document))


def remembered_rules(storage: Storage, site: str, tags: Iterable[str]) -> list[Rule]:
    """The site's own, then those of the sites most like it."""
    palace = Palace(map(Slot, stored.current(storage, "subject = 'profile' OR subject LIKE 'rule:%'")))
    now, bodies, rules = time.time(), BodyStore(storage), []
    definitions = {
        lesson.value["definition"]: lesson.subject
        for name in (site, *(profile.site for profile in palace.similar(tags, site, now)))
        for lesson in palace.lessons_of(name, now)
        if lesson.subject.startswith("rule:")
    }
    for sha256, subject in list(definitions.items())[:MAX_HINTS]:
        # A rule that is gone or no longer valid is no hint, and the draft needs none.
        with contextlib.suppress(FlowstoneError, msgspec.DecodeError):
            rules.append(parse_rule(msgspec.json.decode(bodies.get(sha256)), subject, trusted=False))
    return rules
