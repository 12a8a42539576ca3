"""Keeps the secrets in a seed's URLs out of the log.

Each is stored beside the sessions, and a mask takes its place. A request to the secret's own host has the
mask swapped back, and an answer has the secret swapped for the mask, so only the wire ever carries it.
"""

import base64
import contextlib
import functools
import hmac
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from flowstone.events.errors import InputError, OutageError
from flowstone.events.seed import Seed
from flowstone.events.work import Fetch
from flowstone.storage.files import Storage
from flowstone.storage.sessions import CACHE_SECONDS, Session, SessionError, check_name
from flowstone.urls.identity import MAX_URL, seed_url, site_name, split
from flowstone.urls.secrets import MASK, replace_secrets, split_userinfo

FOLDER = "sessions/urls"

_MASK = re.compile(MASK.pattern.encode())
_ESCAPES = {ord("&"): b"&amp;", ord('"'): b"&quot;", ord(" "): rb"\+", ord("+"): b" "}
_making_key = threading.Lock()


class Secret(msgspec.Struct, frozen=True):
    origin: str
    name: str
    value: str  # as it was spelled in the URL
    mask: str

    def is_for(self, url: str) -> bool:
        """Its own host and port, with or without "www.", and never from https down to http."""
        return site_name(url) == site_name(self.origin) and split(url).scheme >= split(self.origin).scheme


class Credentials(msgspec.Struct, frozen=True):
    secrets: tuple[Secret, ...] = ()
    logins: dict[str, str] = {}  # Authorization headers, keyed as in Session.headers

    def __repr__(self) -> str:
        return "Credentials()"

    def added_to(self, session: Session | None) -> Session | None:
        if not self.logins:
            return session
        session = session or Session(name="url", revision="url")
        own = {host: session.headers.get(host, {}) | {"Authorization": v} for host, v in self.logins.items()}
        return replace(session, headers=session.headers | own)

    def reveal_url(self, url: str) -> str:
        if not (self.secrets and MASK.search(url)):
            return url
        values = self._values(url)
        return MASK.sub(lambda mask: values.get(mask[0], mask[0]), url)

    def reveal(self, body: bytes, url: str) -> bytes:
        """The page at `url` as its site sent it, for a browser."""
        values = self._values(url)

        def revealed(mask: re.Match[bytes]) -> bytes:
            value = values.get(mask[0].decode(), mask[0].decode())
            return value.encode() if body.endswith(b"=", 0, mask.start()) else unquote_to_bytes(value)

        return _MASK.sub(revealed, body) if values else body

    def mask(self, data: bytes) -> bytes:
        for secret in self.secrets:
            hint, pattern = _spellings(secret)
            if hint in data:
                data = pattern.sub(rb"\g<1>" + secret.mask.encode(), data)
        return data

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def mask_headers(self, headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(name, self.mask_text(value)) for name, value in headers]

    def mask_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held = b""
        for chunk in chunks:
            # A secret that a chunk's end has cut is whole in the next round.
            masked = self.mask(held + chunk)
            held = masked[-MAX_URL:]
            yield masked[:-MAX_URL]
        yield held

    def _values(self, url: str) -> dict[str, str]:
        return {secret.mask: secret.value for secret in self.secrets if secret.is_for(url)}


class CredentialStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._recent: dict[str, tuple[float, Credentials]] = {}

    def for_fetch(self, fetch: Fetch) -> Credentials:
        """Empty for a crawl whose URLs held no secret. Raises SessionError."""
        if (name := fetch.options.credentials) is None:
            return Credentials()
        now = time.monotonic()
        self._recent = {key: kept for key, kept in self._recent.items() if kept[0] > now}
        if name not in self._recent:
            self._recent[name] = now + CACHE_SECONDS, self._read(name)
        return self._recent[name][1]

    def _read(self, name: str) -> Credentials:
        try:
            return msgspec.json.decode(self._storage.read(_file(name)), type=Credentials)
        except (FileNotFoundError, msgspec.DecodeError, OutageError) as error:
            if isinstance(error, OutageError) and not isinstance(error.__cause__, PermissionError):
                raise
            raise SessionError(
                f"The secret of the seed's URL cannot be read from {self._storage.address(FOLDER)}. "
                "Send the seed again, as the workers' user and with FLOWSTONE_STORAGE set to their storage."
            ) from None


def conceal(seed: Seed, location: str) -> Seed:
    """The seed as it may be published. Its secrets are put in the storage at `location`. Raises InputError.

    The same URLs always give the same seed, and one that is concealed already stays as it is.
    """
    storage = functools.cache(lambda: Storage(location))
    key = functools.cache(lambda: _key(storage()))
    secrets: dict[Secret, None] = {}
    logins: dict[str, str] = {}

    def digest(data: bytes) -> str:  # Keyed, so that a weak password cannot be guessed from its mask.
        return hmac.digest(key(), data, "sha256").hex()[:16]

    def hide(origin: str, name: str, value: str) -> str:
        mask = f"masked-{digest(msgspec.json.encode([origin, value]))}"
        secrets[Secret(origin, name, value, mask)] = None
        return mask

    def concealed(typed: str) -> str:
        bare, userinfo = split_userinfo(typed.strip())
        blanked = replace_secrets(bare, lambda *_: "")
        if blanked == bare and not userinfo:
            return typed
        parts = split(seed_url(blanked))  # whose errors quote the URL
        if userinfo:
            user, _, password = userinfo.partition(":")
            basic = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
            host = parts.origin if parts.scheme == "https" else parts.host
            if logins.setdefault(host, f"Basic {basic}") != f"Basic {basic}":
                raise InputError(f"The URLs give two logins for {parts.host}. Crawl each by itself.")
            hide(parts.origin, "password", password or user)
            hide(parts.origin, "authorization", basic)
        return seed_url(replace_secrets(bare, functools.partial(hide, parts.origin)))

    url, urls = seed.url and concealed(seed.url), tuple(map(concealed, seed.urls))
    if not secrets:
        return seed
    # The longest first, since one may hold another.
    ordered = tuple(sorted(secrets, key=lambda secret: -len(secret.value)))
    data = msgspec.json.encode(Credentials(ordered, logins))
    _write(storage(), _file(name := digest(data)), data)
    return replace(seed, url=url, urls=urls, credentials=name)


@functools.lru_cache(maxsize=4096)
def _spellings(secret: Secret) -> tuple[bytes, re.Pattern[bytes]]:
    """Bytes that every spelling holds, and a pattern for the value as URLs, HTML and JSON escape it."""
    value = unquote_to_bytes(secret.value)
    spelled = b"".join(map(_spellings_of_byte, value))
    # A short value or a plain word is a secret only behind its name: elsewhere it is the page's own text.
    is_distinct = len(value) >= 16 or (len(value) >= 8 and not value.isalpha())
    name = b"".join(map(_spellings_of_byte, f"{unquote(secret.name)}=".encode()))
    pattern = b"()" + spelled if is_distinct else b"(%b)%b(?![A-Za-z0-9])" % (name, spelled)
    return max(re.findall(rb"[A-Za-z0-9]*", value), key=len), re.compile(pattern)


def _spellings_of_byte(byte: int) -> bytes:
    if (plain := bytes([byte])).isalnum():
        return plain
    escaped = rb"(?i:%%(?:25)*%02x|&#x0*%x;|&#0*%d;|\\u00%02x)" % (byte, byte, byte, byte)
    others = [_ESCAPES[byte]] if byte in _ESCAPES else []
    return b"(?:%b)" % b"|".join([escaped, *others, rb"\\?" + re.escape(plain)])


def _key(storage: Storage) -> bytes:
    with _making_key:
        with contextlib.suppress(FileNotFoundError):
            return storage.read(f"{FOLDER}/key")
        _write(storage, f"{FOLDER}/key", key := os.urandom(32))
        return key


def _write(storage: Storage, name: str, data: bytes) -> None:
    if storage.is_local:
        folder = Path(storage.path(FOLDER))
        try:
            for each in (folder.parent.parent, folder.parent, folder):
                each.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise OutageError(f"Cannot write to {folder}: {error.strerror}.") from None
    storage.write(name, data)


def _file(name: str) -> str:
    return f"{FOLDER}/{check_name(name)}.json"
