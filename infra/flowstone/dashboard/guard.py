"""Keeps other users of the machine, and other sites in the same browser, away from the dashboard.

Every path starts with a secret. A cookie would not do: a browser sends it to every port of the host.
"""

import secrets

from aiohttp import web

from flowstone.viewer.loopback import LOCAL_HOST

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def refusal(request: web.Request, secret: str) -> str | None:
    """Why the request may not be answered, if it may not."""
    host = request.headers.get("Host", "")
    if not LOCAL_HOST.fullmatch(host):
        return "The dashboard answers only to 127.0.0.1 and localhost."
    given, _, path = request.path[1:].partition("/")
    if not matches(given, secret):
        return "Open the whole address that `flowstone dashboard` printed. It is new with each run."
    writes = request.method not in ("GET", "HEAD")
    # Another port of this machine is "same-site", and is as foreign as any. It may link to the page.
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    origin = request.headers.get("Origin")
    if (foreign and path) or ((origin or writes) and origin != f"http://{host}"):
        return "The dashboard takes no request from another site."
    return None


def matches(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
