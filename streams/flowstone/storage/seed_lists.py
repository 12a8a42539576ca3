"""The URLs of a seed that are too many for an event. They are a body, and events name only the first."""

import functools

from flowstone.events.seed import Options
from flowstone.storage.bodies import BodyStore


def put_list(urls: tuple[str, ...], bodies: BodyStore) -> str:
    sha256 = bodies.put("\n".join(urls).encode())
    bodies.storage.sync()  # before any event names it
    return sha256


def seeds_of(urls: tuple[str, ...], options: Options, bodies: BodyStore) -> tuple[str, ...]:
    """All of them, for an event's `urls` and `options`. Raises BodyError."""
    return _read(options.url_list, bodies) if options.url_list else urls


@functools.lru_cache(maxsize=2)
def _read(sha256: str, bodies: BodyStore) -> tuple[str, ...]:
    return tuple(bodies.get(sha256).decode().split("\n"))
