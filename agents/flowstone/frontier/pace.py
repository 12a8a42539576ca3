"""Decides when a host may be asked again. Pure: the caller supplies the time."""

import zlib
from dataclasses import dataclass

FIRST_BACKOFF = 0.05
LONGEST_BACKOFF = 30.0
LONGEST_PAUSE = 3600.0
RECOVERY = 0.98  # of the back-off, with each success


@dataclass
class Pace:
    backoff: float = 0  # between requests, because the host asked us to slow down
    not_before: float = 0
    last_request: float = float("-inf")
    last_refusal: float = float("-inf")
    refusals: int = 0  # rounds of them, with no success between

    def ready_at(self, delay: float) -> float:
        """Jitter only lengthens a delay, so that Crawl-delay is never undercut."""
        return max(self.not_before, self.last_request + max(delay * jitter(self.last_request), self.backoff))

    def refused(self, retry_after: float | None, released_at: float, now: float) -> None:
        # Requests that were in flight together count as one refusal.
        if released_at >= self.last_refusal:
            self.backoff = min(max(self.backoff * 2, FIRST_BACKOFF), LONGEST_BACKOFF)
            self.last_refusal = now
            self.refusals += 1
        wait = min(2.0 ** min(self.refusals - 1, 10), LONGEST_BACKOFF) if retry_after is None else retry_after
        # Retry-After binds the whole host: its other URLs would only earn more refusals.
        self.not_before = max(self.not_before, now + min(wait, LONGEST_PAUSE))

    def requested(self, now: float) -> None:
        self.last_request = now

    def start_at(self, gap: float) -> None:
        self.backoff = gap

    def learned(self) -> float | None:
        return self.backoff or None

    def served(self, released_at: float = 0, now: float = 0) -> None:
        self.refusals = 0
        self.backoff = self.backoff * RECOVERY if self.backoff > FIRST_BACKOFF / 10 else 0


def retry_delay(errors: int, key: str) -> float:
    return min(0.5 * 2.0 ** min(errors - 1, 10), 60) * jitter(key)


def jitter(source: object) -> float:
    """From 1 to 1.5."""
    return 1 + zlib.crc32(repr(source).encode()) / 2**33
