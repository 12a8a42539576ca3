"""Remembers a command's unfinished crawl, so that the same command resumes it."""

from flowstone.events.base import event_id
from flowstone.events.seed import Seed
from flowstone.settings import Settings


class Ticket:
    """`broker` is None for the home's own, whose port may change."""

    def __init__(self, seed: Seed, settings: Settings, broker: str | None) -> None:
        self._path = settings.home / "unfinished" / event_id(broker, settings.prefix, *seed.all_urls)

    def read(self) -> str | None:
        try:
            return self._path.read_text() or None
        except FileNotFoundError:
            return None

    def write(self, crawl_id: str) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(crawl_id)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
