"""One cookie jar for each crawl, in memory only. curl does the matching; the browser reads and adds."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

from curl_cffi import Curl, CurlInfo, CurlOpt
from curl_cffi.const import CurlLockData
from curl_cffi.curl import CurlShare

from flowstone.storage.sessions import Session

MAX_JARS = 256
MAX_COOKIES = 3000
MAX_FOR_A_DOMAIN = 150
TRIM_EVERY = 100


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str  # with a leading dot, it covers subdomains
    path: str = "/"
    expires: int = 0  # 0: when the crawl ends
    secure: bool = False
    http_only: bool = False


class Jar:
    def __init__(self, session: Session | None = None) -> None:
        self.revision = session and session.revision
        self._share = CurlShare(dns=False, ssl_session=False)
        self._share.share(CurlLockData.COOKIE)
        self._received = 0
        if session:
            self._put(map(_stored, session.cookies))

    @contextlib.contextmanager
    def handle(self) -> Iterator[Curl]:
        """A curl handle that sends and keeps this jar's cookies."""
        curl = Curl()
        try:
            curl.setopt(CurlOpt.SHARE, self._share._curl_share)
            curl.setopt(CurlOpt.COOKIEFILE, b"")  # turns the cookie engine on
            yield curl
        finally:
            curl.close()

    def all(self) -> list[Cookie]:
        with self.handle() as curl:
            return [_parsed(line) for line in cast(list[bytes], curl.getinfo(CurlInfo.COOKIELIST))]

    def add(self, cookies: Iterable[Cookie]) -> None:
        """A cookie that has expired removes its namesake."""
        self.received(self._put(cookies))

    def received(self, count: int) -> None:
        """Keeps the jar bounded: the oldest cookies of a crowded domain go first."""
        self._received += count
        if self._received < TRIM_EVERY:
            return
        self._received = 0
        seen: Counter[str] = Counter()
        surplus: list[Cookie] = []
        for place, cookie in enumerate(reversed(self.all())):
            seen[cookie.domain] += 1
            if seen[cookie.domain] > MAX_FOR_A_DOMAIN or place - len(surplus) >= MAX_COOKIES:
                surplus.append(cookie._replace(expires=1))
        self._put(surplus)

    def _put(self, cookies: Iterable[Cookie]) -> int:
        lines = [_line(cookie) for cookie in cookies]
        with self.handle() as curl:
            for line in lines:
                curl.setopt(CurlOpt.COOKIELIST, line)
        return len(lines)


class Cookies:
    """The jars of the crawls most recently at work."""

    def __init__(self) -> None:
        self._jars: dict[str, Jar] = {}

    def jar(self, crawl_id: str, session: Session | None = None) -> Jar:
        """It starts with the session's cookies, and starts again when the session is added again."""
        jar = self._jars.pop(crawl_id, None)
        if jar is None or (session and session.revision != jar.revision):
            jar = Jar(session)
        self._jars[crawl_id] = jar
        if len(self._jars) > MAX_JARS:
            del self._jars[next(iter(self._jars))]
        return jar

    def forget(self, crawl_id: str) -> None:
        self._jars.pop(crawl_id, None)


def _stored(cookie: dict[str, Any]) -> Cookie:
    return Cookie(
        cookie["name"],
        cookie["value"],
        cookie["domain"],
        cookie.get("path", "/"),
        max(int(cookie.get("expires", 0)), 0),
        cookie.get("secure", False),
        cookie.get("httpOnly", False),
    )


def _parsed(line: bytes) -> Cookie:
    """curl lists cookies in the Netscape format."""
    domain, _, path, secure, expires, name, value = line.decode(errors="replace").split("\t", 6)
    bare = domain.removeprefix("#HttpOnly_")
    return Cookie(name, value, bare, path, int(expires), secure == "TRUE", bare != domain)


def _line(cookie: Cookie) -> bytes:
    fields = (
        f"#HttpOnly_{cookie.domain}" if cookie.http_only else cookie.domain,
        str(cookie.domain.startswith(".")).upper(),
        cookie.path,
        str(cookie.secure).upper(),
        str(cookie.expires),
        cookie.name,
        cookie.value,
    )
    return "\t".join(fields).encode(errors="replace")
