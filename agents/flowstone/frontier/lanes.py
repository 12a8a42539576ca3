"""A host's slots. Each is a lane: leases that one worker fetches in turn, one request at a time.

A lane usually holds one lease. A host that answers faster than Kafka can bring the next one gets several,
so that its slots stay busy and its events travel in batches. Any sign of trouble ends that.
"""

from dataclasses import dataclass, field

from flowstone.events.work import Failed, Visit

MAX_DEPTH = 8
COVER = 0.15  # seconds of work that a lane should hold
PROOF = 16  # untroubled answers in a row, for each lease that a lane may hold beyond one
STUCK = 0.5  # seconds: nothing more is put behind a lease of this age


@dataclass
class Lanes:
    busy: dict[str, list[float]] = field(default_factory=dict)  # when each lease was released
    _streak: int = 0
    _took: float = 0  # a moving average

    def join(self, lane: str, released_at: float) -> None:
        self.busy.setdefault(lane, []).append(released_at)

    def leave(self, lane: str, released_at: float) -> None:
        self.busy[lane].remove(released_at)
        if not self.busy[lane]:
            del self.busy[lane]

    def note(self, visit: Visit, was_held: bool) -> None:
        """`was_held` is for a body that had been fetched, and went to a browser in a lane of its own."""
        if was_held:
            return
        if not visit.took or (isinstance(visit.outcome, Failed) and visit.outcome.is_trouble):
            self.doubt()
        else:
            self._streak += 1
            self._took += (visit.took - self._took) / min(self._streak, PROOF)

    def doubt(self) -> None:
        self._streak = 0

    def with_room(self, now: float) -> str | None:
        """The shortest lane that may take another lease."""
        depth = min(MAX_DEPTH, 1 + self._streak // PROOF, 1 + round(COVER / (self._took or 1)))
        open_lanes = [lane for lane, held in self.busy.items() if len(held) < depth and now - held[0] < STUCK]
        return min(open_lanes, key=lambda lane: len(self.busy[lane]), default=None)
