"""Cleans a body and localizes it, as packing does."""

import turbohtml

from flowstone.sanitize.clean import clean
from flowstone.sanitize.slots import localize

SITE = "http://site.test"
URL = f"{SITE}/dir/page.html"


def locate(url):
    """Every URL was captured, under /saved, unless it says "gone"."""
    return None if "gone" in url else "/saved/" + url.removeprefix(f"{SITE}/").replace("://", "/")


def pack(body, media_type="text/html", charset=None, url=URL, locate=locate, **options):
    """The final text, and the files that were missing."""
    result = clean(body.encode() if isinstance(body, str) else body, url, media_type, charset, **options)
    final, missing = localize(result.body, result.slots, locate) if result.slots else (result.body, [])
    return final.decode(), missing


def packed(body, *args, **options):
    return turbohtml.parse(pack(body, *args, **options)[0], allow_declarative_shadow_roots=False)


def values(document, selector, name):
    return [element.attr(name) for element in document.select(selector)]
