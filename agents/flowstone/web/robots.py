"""One robots.txt, as it applies to us. Groups are chosen here, by RFC 9309, and Protego matches paths."""

import codecs
import math
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

import webencodings
from protego import Protego
from turbohtml.detect import detect

from flowstone.events.work import Failed

OWN_NAME = "flowstone"

# With the misspellings, and the missing colon, that Google's parser forgives.
_RECORD = re.compile(
    r"\s*(?:(?P<agent>user[- ]?agent)|(?P<sitemap>site-?maps?)"
    r"|allow|dis{1,2}al{1,2}[oa]w|diasllow|crawl[- ]delay)"
    r"(?:\s*:|\s|$)\s*(?P<value>.*)",
    re.IGNORECASE,
)
_CHARSET = "# charset: "
_HIGH_ESCAPES = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")
_PRIVATE_USE = {0xDC00 + byte: 0xE000 + byte for byte in range(0x80, 0x100)}


def robots_text(body: bytes, charset: str | None) -> str:
    """The records of a robots.txt, without comments or whatever else was served in its place."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body.decode("utf-16", errors="replace").encode()
    text = "".join(
        f"{record[0].strip()}\n" for record in _records(body.decode("utf-8-sig", "surrogateescape"))
    )
    records = text.encode(errors="surrogateescape")
    if records.decode(errors="replace") == text:
        return text
    encoding = webencodings.lookup(charset or "utf-8")
    if not encoding or encoding.name.startswith("utf-"):
        encoding = webencodings.lookup(detect(body).encoding or "") or webencodings.lookup("windows-1252")
    return f"{_CHARSET}{encoding.name}\n{encoding.codec_info.decode(records, 'replace')[0]}"


def is_absent(failed: Failed) -> bool:
    """RFC 9309: a robots.txt that is refused with a 4xx forbids nothing."""
    return failed.block is not None and (failed.status or 0) < 500


class Robots:
    def __init__(self, text: str, user_agent: str | None) -> None:
        groups: dict[str, list[list[str]]] = {}
        rules: list[str] = []
        sitemaps = []
        for record in _records(text.removeprefix("\ufeff")):
            if record["sitemap"]:
                sitemaps.append(record["value"].strip())
            elif record["agent"]:
                rules = [] if rules else rules
                for token in _tokens(record["value"]):
                    if not (own := groups.setdefault(token, [])) or own[-1] is not rules:
                        own.append(rules)
            else:
                rules.append(record[0])
        # Every browser's name starts with "Mozilla", and so do those of many bots that sites ban.
        names = re.findall(r"(?:^|compatible; *)(?!mozilla\b)([\w-]+)", (user_agent or "").lower())
        ours = next((groups[name] for name in (*reversed(names), OWN_NAME, "*") if name in groups), [])
        lines = dict.fromkeys(each for group in ours for rule in group for each in _spellings(rule, text))
        self._rules = Protego.parse(_keep_bytes("\n".join(["User-agent: *", *lines])))
        delay = float(self._rules.crawl_delay("*") or 0)
        self.delay = delay if math.isfinite(delay) else 0
        self.sitemaps: tuple[str, ...] = tuple(filter(None, sitemaps))

    def allows(self, url: str) -> bool:
        return bool(self._rules.can_fetch(_keep_bytes(url), "*"))


def _records(text: str) -> Iterator[re.Match[str]]:
    return filter(None, (_RECORD.match(line.partition("#")[0]) for line in re.split(r"[\r\n]+", text)))


def _tokens(value: str) -> set[str]:
    """ "MyBot/1.0", "MyBot*" and "MyBot (+URL)" name MyBot. So does "MyBot2", as a token has no digits."""
    if value.split()[:1] == ["*"]:
        return {"*"}
    value = value.lower().lstrip("*")
    return {token[0] for pattern in (r"[a-z_-]+", r"[\w-]+") if (token := re.match(pattern, value))}


def _spellings(rule: str, text: str) -> list[str]:
    """A site in a legacy encoding is asked for paths in UTF-8, and for queries in its own bytes."""
    if rule.isascii() or not text.startswith(_CHARSET):
        return [rule]
    encoding = webencodings.lookup(text[len(_CHARSET) : text.find("\n")]) or webencodings.UTF8
    encode = encoding.codec_info.encode
    return [rule, re.sub(r"[^\0-\x7f]+", lambda run: quote(encode(run[0], "replace")[0]), rule)]


def _keep_bytes(text: str) -> str:
    """Protego reads every escape that is not UTF-8 as U+FFFD, so that all such paths would match."""
    return _HIGH_ESCAPES.sub(
        lambda run: quote(unquote(run[0], errors="surrogateescape").translate(_PRIVATE_USE)), text
    )
