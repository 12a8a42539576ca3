"""Remembers a command's unfinished crawl, so that the same command resumes it."""

from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError
from flowstone.events.seed import Seed
from flowstone.settings import Settings
from flowstone.storage.whole import whole_file


class Ticket:
    """`broker` is None for the home's own, whose port may change."""

    def __init__(self, seed: Seed, settings: Settings, broker: str | None) -> None:
        self._path = settings.home / "unfinished" / event_id(broker, settings.prefix, *seed.all_urls)
        self._written: str | None = None

    def read(self) -> str | None:
        try:
            return self._path.read_text().strip("\0") or None  # A power cut can leave zeros.
        except FileNotFoundError:
            return None

    def write(self, crawl_id: str) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(self._path) as file:
                file.write(crawl_id.encode())
        except OSError as error:
            raise FlowstoneError(f"Cannot write {self._path}: {error.strerror}.") from None
        self._written = crawl_id

    def clear(self) -> None:
        """Leaves the ticket of a later command with the same URLs."""
        if self.read() == self._written:
            self._path.unlink(missing_ok=True)
