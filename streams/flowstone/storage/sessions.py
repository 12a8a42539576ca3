"""Named logins. Events carry only the name; the secrets stay here, in files that only their owner reads."""

from typing import Any

import msgspec

from flowstone.events.errors import InputError
from flowstone.storage.files import Storage


class Session(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    revision: str  # changes with every `session add`, so that workers drop what they kept of the last
    cookies: tuple[dict[str, Any], ...] = ()  # as in Playwright's storage state
    origins: tuple[dict[str, Any], ...] = ()  # its local storage
    headers: dict[str, dict[str, str]] = {}  # by host; basic auth is an Authorization header
    proxies: tuple[str, ...] = ()  # URLs, which may hold a user and password
    cdp: str | None = None  # a remote browser's endpoint

    def headers_for(self, url: str) -> dict[str, str]:
        """The headers that may go to this URL: none unless it is on their own host."""
        host = url.partition("://")[2].partition("/")[0]
        return self.headers.get(host, {})


class SessionStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def get(self, name: str) -> Session:
        try:
            return msgspec.json.decode(self._storage.read(f"sessions/{name}.json"), type=Session)
        except FileNotFoundError:
            raise InputError(f"There is no session {name!r}. Make it with `flowstone session add`.") from None
