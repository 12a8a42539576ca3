"""What one rule may spend on one page."""

import math
import time

from flowstone.events.errors import InputError

MAX_HITS = 2_000_000
MAX_CHARACTERS = 256_000_000
SECONDS = 10.0  # of processor time, for a rule that is not trusted
UNWATCHED = 0.02


class RuleError(InputError):
    """A rule could not be run on a page."""


class Budget:
    def __init__(self, subject: str, trusted: bool) -> None:
        self._subject = subject
        # The processor's clock is dear to read, so it is asked only once a rule has run for a while.
        self._watched_from = math.inf if trusted else time.monotonic() + UNWATCHED
        self._deadline = math.inf
        self._hits = self._characters = 0

    def spend(self, hits: int = 0, characters: int = 0) -> None:
        self._hits += hits
        self._characters += characters
        if self._hits > MAX_HITS or self._characters > MAX_CHARACTERS:
            raise RuleError(
                f"{self._subject} finds more than {MAX_HITS:,} values or {MAX_CHARACTERS:,} characters "
                "on one page. Narrow its selectors."
            )
        if (late := time.monotonic() - self._watched_from) < 0:
            return
        if self._deadline == math.inf:
            self._deadline = max(0, time.thread_time() - late) + SECONDS
        if time.thread_time() > self._deadline:
            raise RuleError(f"{self._subject} takes more than {SECONDS:g} s on one page. Simplify it.")
