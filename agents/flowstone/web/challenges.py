"""Recognises a block or challenge page, so that it is never kept as content.

A bot challenge has little to read and little to follow. A vendor's marks alone prove nothing: sites embed its
scripts in ordinary pages, name its hosts in a policy, and write about it.
"""

import re
from collections.abc import Iterator

from turbohtml import Document

from flowstone.content.media import charset_of
from flowstone.content.parse import parse_page
from flowstone.content.text import runs
from flowstone.events.errors import FlowstoneError
from flowstone.events.work import Failed

MAX_CHALLENGE = 256 << 10  # some carry their fonts and pictures inline

_STATUSES = frozenset({200, 202, 401, 403, 405, 428, 429, 503})
_HEADERS = {
    ("cf-mitigated", "challenge"): "Cloudflare",
    ("x-amzn-waf-action", "challenge"): "AWS WAF",
    ("x-amzn-waf-action", "captcha"): "AWS WAF",
    ("x-vercel-mitigated", "challenge"): "Vercel",
}
# What only a challenge page does, in whatever language it speaks.
_CHALLENGE = re.compile(
    r"(?:_cf_chl_opt|gokuprops|sucuri_cloudproxy_js)\s*=(?!=)|^anubis_challenge$|/orchestrate/chl_page"
    r"|^cf-browser-verification\b|_incapsula_resource\?[sc]wudnsai|bm-verify=|\"bm-verify\"\s*:"
)
# Marks of the kits that ordinary pages load, so that they can show a challenge later.
_KITS = ("/_sec/cp_challenge/", "awswafcookiedomainlist", "captcha.px-cdn.net")
_MARKS = {
    "Cloudflare": ("_cf_chl_opt", "cf-browser-verification", "/orchestrate/chl_page", "__cf_chl_"),
    "Akamai": ("sec-if-cpt-container", "/_sec/cp_challenge/", "bm-verify"),
    "DataDome": ("captcha-delivery.com",),
    "PerimeterX": ("px-captcha", "captcha.px-cdn.net"),
    "Incapsula": ("_incapsula_resource?swudnsai", "_incapsula_resource?cwudnsai", "incapsula incident id"),
    "Anubis": ("anubis_challenge", "/.within.website/x/cmd/anubis/"),
    "AWS WAF": ("gokuprops", "awswafcookiedomainlist"),
    "Sucuri": ("sucuri_cloudproxy_js",),
    "DDoS-Guard": ("ddos-guard/js-challenge",),
}
# These also head a vendor's pages for a rate limit or an outage, and an ordinary page's scripts.
_MARKS_OF_A_403 = {
    "Cloudflare": ("cf-error-details",),
    "Akamai": ("edgesuite",),
    "Incapsula": ("_incapsula_",),
}
_DEMANDS = re.compile(
    r"(?:checking|verifying) your browser|checking if the site connection is secure"
    r"|(?:verify|verifying|confirm|prove|making sure|make sure) (?:that )?you(?: are|'re) "
    r"(?:a human|human|not a (?:ro)?bot)"
    r"|are you a (?:robot|human)|(?:unusual|automated|suspicious) (?:traffic|requests) from your"
    r"|detected unusual (?:traffic|activity)|enable javascript and cookies to continue"
    r"|complete the (?:security check|captcha) (?:below )?to (?:access|continue)|pardon our interruption"
    r"|you(?: have|'ve) been blocked|your (?:request|ip|ip address|access) (?:was|has been) blocked"
    r"|the requested url was rejected|incapsula incident id"
)
# Beside a vendor's mark, these are enough.
_PROMPTS = re.compile(
    r"just a moment|press (?:&|and) hold|enable js and disable any ad blocker|powered and protected by"
    r"|challenge validation|processing your request|human verification|verification required"
    r"|access (?:to this page has been )?denied"
)
_HEADINGS = re.compile(
    r"\W*(?:40[13]\W+)?(just a moment|attention required|access denied|access to this page has been denied"
    r"|(?:request|access) (?:blocked|rejected)|human verification|(?:ro)?bot (?:check|verification)"
    r"|unusual traffic(?: detected)?)\W*(?:[|:\u2013\u2014-] .*)?"
)
# One word of each phrase above: a page with none of them is not parsed.
_HINTS = (
    *(b"browser", b"secure", b"human", b"bot", b"traffic", b"requests", b"unusual", b"cookies", b"check"),
    *(b"captcha", b"pardon", b"blocked", b"rejected", b"incapsula", b"moment", b"attention", b"denied"),
)
_FIELDS = "textarea, select, input:not([type]), input:is([type=text], [type=email], [type=password])"


def block_of(status: int, headers: list[tuple[str, str]], body: bytes) -> Failed | None:
    """None for a response that is no bot challenge. The body is decompressed."""
    if status not in _STATUSES:
        return None
    named = {name.lower(): value.lower() for name, value in headers}
    media_type = named.get("content-type", "").partition(";")[0].strip()
    is_html = "html" in media_type or not media_type
    is_data = not is_html and media_type.endswith(("xml", "json"))
    kind = next((f"{v} challenge" for (name, value), v in _HEADERS.items() if named.get(name) == value), None)
    if not kind and status != 405 and "www-authenticate" not in named:
        if is_html or (status >= 400 and media_type == "text/plain"):
            kind = _kind(status, body, charset_of(named.get("content-type", "")))
        elif status == 403 and b"captcha-delivery.com" in body:
            kind = "DataDome challenge"
    if kind:
        return Failed(reason=f"blocked: {kind}", retry=False, status=status, block="challenge")
    if status == 403 and not is_data:  # how a bucket or an API says "no such thing"
        return Failed(reason="HTTP 403", retry=False, status=403, block="forbidden")
    return None


def _kind(status: int, body: bytes, charset: str | None) -> str | None:
    refused = status >= 400
    if not refused and (len(body) > MAX_CHALLENGE or body.count(b"<a ") > 12):
        return None
    markup = body[:MAX_CHALLENGE].lower()
    marks = [*_MARKS.items(), *(_MARKS_OF_A_403.items() if status == 403 else ())]
    found = [(vendor, mark) for vendor, each in marks for mark in each if mark.encode() in markup]
    if not found and not any(hint in markup for hint in _HINTS):
        return None
    try:
        document = parse_page(body[:MAX_CHALLENGE], charset)
    except FlowstoneError:
        return None
    most = 4000 if refused else 2000
    text = readable(document, most)
    if len(text) > most:
        return None
    if vendor := _vendor(status, document, text, found):
        return f"{vendor} {'block page' if status == 403 else 'challenge'}"
    if not refused and not _is_bare(document, text):
        return None
    headings = [_plain(each.text) for each in document.select("title, h1, h2")[:4]]
    # With a 200, the words count only where a challenge has them: in a heading, or in its few lines.
    for words in (*headings, text if refused or len(text) < 400 else ""):
        if demand := _DEMANDS.search(words):
            return f'the page says "{demand[0]}"'
    if status not in (429, 503):
        for words in (*headings, text):
            if heading := _HEADINGS.fullmatch(words[:200]):
                return f'the page says "{heading[1]}"'
    return None


def _vendor(status: int, document: Document, text: str, found: list[tuple[str, str]]) -> str | None:
    """The vendor whose challenge this is, among those whose marks are somewhere in its bytes."""
    if status == 403 or not found:
        return next((vendor for vendor, _ in found), None)
    is_bare = _is_bare(document, text)
    words = " ".join([*(_plain(title.text) for title in document.select("title")), text])
    asks = (is_bare or status >= 400) and bool(_DEMANDS.search(words) or _PROMPTS.search(words))
    is_wordless = is_bare and len(text) <= sum(len(each.text) + 1 for each in document.select("noscript"))
    for code in _code(document):
        for vendor, mark in found:
            is_shown = mark not in _KITS and (is_wordless or status != 200)
            if mark in code and (asks or is_shown or _CHALLENGE.search(code)):
                return vendor
    return None


def _code(document: Document) -> Iterator[str]:
    """What the page runs, loads or names its parts: not its words, links, comments, styles or policies."""
    for element in document.select("script, iframe, form, [id], [class], meta[http-equiv=refresh i]"):
        names = ("id", "class", "src", "action", "content")
        yield from (value.lower() for name in names if (value := element.attr(name)))
        if element.tag == "script" and "json" not in (element.attr("type") or ""):
            yield element.text.lower()


def _is_bare(document: Document, text: str) -> bool:
    if len(text) > 800 or len(document.select("a[href]")) > 4 or document.select_one("article, pre"):
        return False
    return all("captcha" in (field.attr("name") or "").lower() for field in document.select(_FIELDS))


def readable(document: Document, most: int) -> str:
    """The page's words in lower case. It stops soon after `most` characters."""
    words = ""
    for run in runs(document, "svg"):
        words += f" {run}"
        if len(words) > most + 1:
            break
    return _plain(words)


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("\u2019", "'").split())
