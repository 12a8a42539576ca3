"""Whether a failed request is tried again, and how soon. Pure."""

from flowstone.events.work import Failed
from flowstone.web.pace import jitter

MAX_REDIRECTS = 20
EXTRA_WHEN_THROTTLED = 5


def is_refusal(failed: Failed) -> bool:
    """True if the host asked us to slow down."""
    return failed.status == 429 or failed.retry_after is not None


def allowed(failed: Failed, retries: int) -> int:
    """How many times to try again, where the user asked for `retries`."""
    if not failed.retry:
        return 0
    return retries + EXTRA_WHEN_THROTTLED if retries and failed.status == 429 else retries


def delay(failed: Failed, errors: int, key: str) -> float:
    """After a refusal there is none, since the host's pause is the wait."""
    return 0 if is_refusal(failed) else min(0.5 * 2.0 ** min(errors - 1, 10), 60) * jitter(key)


def is_curable(failed: Failed) -> bool:
    """Whether a later crawl may succeed."""
    return failed.retry or failed.curable or failed.block == "challenge"
