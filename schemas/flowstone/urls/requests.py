"""A POST is known by its address with its method and a hash of its body added, as in pywb's indexes."""

import re

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.facts import Request
from flowstone.urls.identity import site_of

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
STOPPED = "pagination stopped: "  # opens the reason for such a failure

REPEATED = f"{STOPPED}the cursor came before"

_MARK = re.compile(r"[?&]__wb_method=POST&__wb_body=[0-9a-f]+$")


def identity(url: str, request: Request | None) -> str:
    url = target_of(url)
    if request is None or request.method == "GET":
        return url
    url = url.partition("#")[0]
    return f"{url}{'&' if '?' in url else '?'}__wb_method=POST&__wb_body={event_id(request.body)[:16]}"


def target_of(url: str) -> str:
    """The address that is asked for."""
    return _MARK.sub("", url) if "__wb_" in url else url


def redirected(request: Request | None, url: str, status: int, target: str) -> Request | None:
    """The request for a redirect's target. Neither a body nor a header goes to another site."""
    if request is None or (status in (307, 308) and site_of(url) == site_of(target)):
        return request
    headers = request.headers if site_of(url) == site_of(target) else ()
    return replace(request, method="GET", body="", content_type="", headers=headers)
