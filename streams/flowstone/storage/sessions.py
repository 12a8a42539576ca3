"""Named logins. Events carry only the name; the secrets stay here, in files that only their owner reads."""

import re
import time
from pathlib import Path
from typing import Any

import msgspec

from flowstone.events.errors import InputError, OutageError
from flowstone.events.work import Fetch
from flowstone.storage.files import Storage
from flowstone.storage.whole import PRIVATE, write_whole

CACHE_SECONDS = 2.0

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_ORIGIN = re.compile(r"(https?)://(?:[^/?#\\]*@)?([^/?#\\]*)")


class SessionError(InputError):
    """The session is missing or cannot be read."""


class Session(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    revision: str  # changes with every `session add`, so that workers drop what they kept of the last
    cookies: tuple[dict[str, Any], ...] = ()  # as in Playwright's storage state
    origins: tuple[dict[str, Any], ...] = ()  # its local storage
    # By "host[:port]", or by "https://host[:port]" for TLS only. Basic auth is an Authorization header.
    headers: dict[str, dict[str, str]] = {}
    proxies: tuple[str, ...] = ()  # URLs, which may hold a user and password
    cdp: str | None = None  # a remote browser's endpoint

    def __repr__(self) -> str:
        return f"Session({self.name!r})"  # so that no log line or traceback shows the rest

    @property
    def has_login(self) -> bool:
        return bool(self.cookies or self.origins or self.headers)

    def headers_for(self, url: str) -> dict[str, str]:
        """The headers that may go to this URL: none unless it is on their own host and port."""
        origin = _ORIGIN.match(url) if self.headers else None
        if not origin:
            return {}
        scheme, host = origin.groups()
        return self.headers.get(host, {}) | self.headers.get(f"{scheme}://{host}", {})


class SessionStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._recent: dict[str, tuple[float, Session]] = {}

    def get(self, name: str) -> Session:
        try:
            session = msgspec.json.decode(self._storage.read(_file(name)), type=Session)
        except FileNotFoundError:
            raise SessionError(
                f"There is no session {name!r}. Make it with `flowstone session add {name}`."
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise SessionError(
                f"The session {name!r} is damaged. Make it again with `flowstone session add {name}`."
            ) from None
        except OutageError as error:
            # Another user's session is closed to this worker, whose other crawls must go on.
            if not isinstance(error.__cause__, PermissionError):
                raise
            raise SessionError(
                f"The session {name!r} belongs to another user. Add it as the user who runs the workers."
            ) from None
        self._recent[name] = time.monotonic() + CACHE_SECONDS, session
        return session

    def for_fetch(self, fetch: Fetch) -> Session | None:
        """None for a crawl that names no session. Raises SessionError."""
        if (name := fetch.options.session) is None:
            return None
        until, session = self._recent.get(name, (0.0, None))
        return session if time.monotonic() < until else self.get(name)

    def names(self) -> list[str]:
        files = (str(info.base_name) for info in self._storage.listing("sessions"))
        return [file[:-5] for file in files if file.endswith(".json") and _NAME.fullmatch(file[:-5])]

    def put(self, session: Session) -> None:
        name, data = _file(session.name), msgspec.json.encode(session)
        if not self._storage.is_local:
            self._storage.write(name, data)
            return
        path = Path(self._storage.path(name))
        try:
            for folder in (Path(self._storage.root), path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.chmod(0o700)
            write_whole(path, data, PRIVATE)
        except OSError as error:
            raise OutageError(f"Cannot write to {path.parent}: {error.strerror}.") from None

    def remove(self, name: str) -> None:
        if not self._storage.exists(_file(name)):
            raise SessionError(f"There is no session {name!r}. `flowstone session list` shows them.")
        self._storage.remove(_file(name))


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise SessionError("A session's name is up to 64 letters, digits, '_' and '-', such as my-wiki.")
    return name


def _file(name: str) -> str:
    return f"sessions/{check_name(name)}.json"
