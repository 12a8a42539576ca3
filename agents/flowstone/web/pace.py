"""Decides when a host may be asked again, and learns the pace it tolerates. The caller supplies the time.

A host is asked at full speed until it refuses. What it served until then is its burst, and the first guess
at a second's allowance. We resume below the guess and speed up until a second refusal measures the limit,
then stay just under that.
"""

import zlib
from collections import deque
from dataclasses import dataclass, field

NEVER = float("-inf")
MAX_BACKOFF = 30.0
MAX_PAUSE = 3600.0
MIN_GAP = 0.002  # below it, a host counts as having no limit
MARGIN = 1.02  # of the gap that a host seems to allow
CAUTION = 3.0  # of a guessed gap, on resuming
RESPITE = 1.3  # of a measured gap, on resuming
MAX_STEP = 1.3  # of the gap that drew a refusal
SEARCH = 0.15  # growth of the rate with each burst's worth of answers, while the limit is a guess
RECOVERY = 0.002  # growth of the rate with each answer, on the way to a measured limit or in a probe past it
TIMEOUT = 500  # answers in a row before a measured limit is doubted
DOUBT = 0.99  # of a remembered gap, after a crawl with no refusal
CATCH_UP = 0.025  # seconds: a release that is later than this was not held up, the host was idle


@dataclass
class Pace:
    gap: float = 0  # between requests, because the host asked us to slow down
    not_before: float = 0
    last_request: float = NEVER
    last_refusal: float = NEVER
    refusals: int = 0  # rounds of them, with no success between
    _limit: float = 0  # the shortest gap that the host is thought to tolerate
    _measured: bool = False
    _burst: float = 0
    _slot: float = NEVER  # when the last request was due
    _streak: int = 0
    _run: deque[float] = field(default_factory=lambda: deque(maxlen=512))  # releases that were served
    _run_since: float = NEVER  # the refusal before them
    _refused: tuple[float, float] | None = None  # a release and its Retry-After, not yet learned from

    def start_at(self, gap: float) -> None:
        """What the host has shown since outranks a memory."""
        if self.last_refusal == NEVER and gap > 0:
            self.gap = self._limit = min(gap, MAX_BACKOFF)
            self._burst, self._measured = max(1, 1 / self.gap), True

    def learned(self) -> float | None:
        """The gap to start at next time. None if the host has never refused, now or in memory."""
        if self._refused and self._run:
            return self._estimate(*self._refused)
        if self.last_refusal == NEVER and self._streak:
            return self._limit * DOUBT or None
        return self._limit or None

    def ready_at(self, delay: float) -> float:
        """Jitter only lengthens a delay, so that Crawl-delay is never undercut."""
        polite = self.last_request + delay * jitter(self.last_request)
        return max(self.not_before, polite, self._slot + self.gap)

    def requested(self, now: float) -> None:
        if self._refused:  # only now, because the answers that were in flight count too
            self._slow_down(*self._refused)
        due = self._slot + self.gap
        self._slot = due if 0 < now - due < min(self.gap, CATCH_UP) else now
        self.last_request = now

    def served(self, released_at: float, now: float) -> None:
        self._run.append(released_at)
        if released_at < self.last_refusal:
            return
        self.refusals = 0
        self._streak += 1
        if not self.gap:
            return
        if not self._measured:
            self.gap /= 1 + SEARCH / max(self._burst, 2)
            self._limit = min(self._limit, self.gap * MARGIN)
        elif self._streak > TIMEOUT:
            self.gap /= 1 + RECOVERY
            self._limit = min(self._limit, self.gap)
        else:
            # A long gap recovers by the second, or one outage would slow a crawl for hours.
            self.gap = max(self._limit, self.gap / (1 + RECOVERY * max(1, 10 * self.gap)))
        if self.gap < MIN_GAP:
            self.gap, self._limit = 0, MIN_GAP

    def refused(self, retry_after: float | None, released_at: float, now: float) -> None:
        # Requests that were in flight together count as one refusal.
        if released_at >= self.last_refusal:
            self._refused = released_at, retry_after or 0
            self.last_refusal = now
            self.refusals += 1
        wait = min(2.0 ** min(self.refusals - 1, 10), MAX_BACKOFF) if retry_after is None else retry_after
        # Retry-After binds the whole host: its other URLs would only earn more refusals.
        self.not_before = max(self.not_before, now + min(wait, MAX_PAUSE))

    def _slow_down(self, at: float, retry_after: float) -> None:
        if not self._run and self.gap:
            # A host that serves nothing is down or still angry, which says little about its limit.
            self.gap, self._measured = max(self.gap, min(self.gap * 2, 1)), False
        else:
            self._limit, self._measured = self._estimate(at, retry_after), self.gap > 0
            if not self._measured:
                self._burst = self._count(at - _window(retry_after))
            self.gap = min(self._limit * (RESPITE if self._measured else CAUTION), MAX_BACKOFF)
        self._run.clear()
        self._run_since, self._refused, self._streak = at, None, 0

    def _estimate(self, at: float, retry_after: float) -> float:
        """The gap that would have avoided the refusal of the request released `at`."""
        window = _window(retry_after)
        peak = self._count(at - window)
        if not self.gap:
            return min(MARGIN * window / max(peak, 2), MAX_BACKOFF)
        if abs(peak - self._burst) <= 1 + self._burst * 0.05 and peak > 3:
            rate = min(peak, self._burst) / window  # the same count twice: a quota for each window
        else:
            # A bucket: what a stretch got beyond the burst was refill, and so was all since it was empty.
            run = sorted(self._run)
            refills = [(len(run) - i - self._burst) / (at - t) for i, t in enumerate(run) if t < at]
            rate = max([len(run) / max(at - self._run_since, window), 1 / MAX_BACKOFF, *refills])
        # The pace that failed was too fast, but one refusal does not show it to be far too fast.
        gap = min(max(MARGIN / rate, self.gap * MARGIN), self.gap * MAX_STEP)
        return min(gap, MAX_BACKOFF)

    def _count(self, since: float) -> int:
        return sum(released_at > since for released_at in self._run)


def _window(retry_after: float) -> float:
    """The span that a host counts over: a second, unless it asks for a long wait."""
    return retry_after if retry_after > 2 else 1


def jitter(source: object) -> float:
    """From 1 to 1.5."""
    return 1 + zlib.crc32(repr(source).encode()) / 2**33
