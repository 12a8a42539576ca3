"""Rate limiters of the usual kinds, and a crawl of one in simulated time."""

import heapq
import random
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from flowstone.web.pace import Pace

KINDS = ("bucket", "fixed", "sliding", "gap")


class Limiter:
    """`burst` is a bucket's size in seconds. A `strict` limiter counts the requests that it refuses."""

    def __init__(self, kind, rate, burst=1, strict=False):
        self.kind, self.rate, self.strict = kind, rate, strict
        self.tokens = self.size = rate * burst
        self.last, self.counted = float("-inf"), deque()

    def allows(self, now):
        if self.kind == "bucket":
            self.tokens, self.last = min(self.size, self.tokens + (now - self.last) * self.rate), now
            allowed = self.tokens >= 1
            self.tokens -= allowed or self.strict
            return allowed
        start = {"fixed": now // 1, "sliding": now - 1, "gap": now - 1 / self.rate}[self.kind]
        while self.counted and self.counted[0] < start:
            self.counted.popleft()
        allowed = len(self.counted) < (1 if self.kind == "gap" else self.rate)
        if allowed or self.strict:
            self.counted.append(now)
        return allowed


class Result(NamedTuple):
    refusals: int
    seconds: float
    lost: int
    learned: float | None


@dataclass
class Case:
    kind: str
    rate: int
    pages: int
    burst: float = 1
    strict: bool = False
    retry_after: int | None = 1
    latency: float = 0.02

    def crawl(self, gap=None, seed=0):
        """robots.txt, then the home page, then the rest, eight at a time and with nine tries each."""
        rng, pace = random.Random(seed), Pace()
        limiter = Limiter(self.kind, self.rate, self.burst, self.strict)
        if gap:
            pace.start_at(gap)
        start = now = 1000 + rng.random()
        queue, events, flying, done, refusals, lost = deque([1]), [], 0, 0, 0, 0
        while queue or events:
            due = pace.ready_at(0) if queue and flying < 8 else float("inf")
            due = now if due <= now else due + rng.uniform(0, 0.003)
            if not events or due <= events[0][0]:
                now, flying = due, flying + 1
                pace.requested(now)
                heapq.heappush(events, (now + rng.uniform(0.001, 0.004), "sent", now, queue.popleft()))
                continue
            now, state, released_at, tries = heapq.heappop(events)
            if state == "sent":
                state = "served" if limiter.allows(now) else "refused"
                answered_at = now + self.latency * rng.uniform(0.7, 1.3)
                heapq.heappush(events, (answered_at, state, released_at, tries))
                continue
            flying -= 1
            if state == "served":
                pace.served(released_at, now)
                done += 1
                queue.extend([1] * {1: 1, 2: self.pages - 1}.get(done, 0))
            else:
                pace.refused(self.retry_after, released_at, now)
                refusals, lost = refusals + 1, lost + (tries == 9)
                queue.extend([tries + 1] * (tries < 9))
        return Result(refusals, now - start, lost, pace.learned())


def family(count, seed=0):
    rng = random.Random(seed)
    for number in range(count):
        yield Case(
            kind=KINDS[number % len(KINDS)],
            rate=round(2 * 25 ** rng.random()),
            pages=round(30 * (500 / 30) ** rng.random()),
            burst=rng.choice([1, 1.5, 2]),
            strict=rng.random() < 0.3,
            retry_after=rng.choice([1, 2, None]),
            latency=0.001 * 100 ** rng.random(),
        )


def is_quieter(first, second):
    return second.refusals <= max(2, first.refusals / 10)


def meets_target(first, second):
    return (
        not first.lost and not second.lost and is_quieter(first, second) and second.seconds <= first.seconds
    )
