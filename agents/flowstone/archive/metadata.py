"""An archive's metadata and titles, taken from the site and made to fit openZIM's limits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import unquote

import langcodes

from flowstone.events.derived import Document
from flowstone.urls.identity import split, url_key

LONGEST_TITLE = 30
LONGEST_DESCRIPTION = 80
LONGEST_PAGE_TITLE = 240

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_TITLE_SEPARATOR = re.compile(r" [-|–—·•»] |: ")


class Site(NamedTuple):
    seeds: tuple[str, ...]
    title: str
    description: str
    page: Document  # gives the language and the icon


def metadata(site: Site, captured_at: float, media_types: Iterable[str]) -> dict[str, str]:
    source = site.seeds[0]
    host = split(source).host
    title = _one_line(site.title) or host
    counts = Counter(media_type.partition(";")[0] for media_type in media_types)
    name = "_".join(re.findall(r"[\w.-]+", unquote(url_key(source))))[:100]
    more = f" and {len(site.seeds) - 1} more" if len(site.seeds) > 1 else ""
    return {
        "Name": name + more.replace(" ", "_"),
        "Title": _short_title(title),
        "Description": fit(site.description, LONGEST_DESCRIPTION)
        or fit(f"Offline copy of {url_key(source).rstrip('/')}{more}", LONGEST_DESCRIPTION),
        "Language": language_code(site.page.language),
        "Date": datetime.fromtimestamp(captured_at, UTC).date().isoformat(),
        "Creator": host,
        "Publisher": "Flowstone",
        "Source": source,
        "Scraper": f"Flowstone {version('flowstone')}",
        "Counter": ";".join(f"{media_type}={count}" for media_type, count in sorted(counts.items())),
    }


def page_title(document: Document) -> str:
    """An untitled page goes by its file name, since a reader would otherwise suggest its whole path."""
    if title := fit(document.title, LONGEST_PAGE_TITLE):
        return title
    name = url_key(document.url).partition("?")[0].rstrip("/").rpartition("/")[2]
    return fit(re.sub(r"\.x?html?$", "", unquote(name)), LONGEST_PAGE_TITLE) or split(document.url).host


def language_code(tag: str) -> str:
    """ISO 639-3 for a BCP 47 tag. "und" is that standard's code for an undetermined language."""
    try:
        language = langcodes.Language.get(re.split(r"[-_,;\s]", tag.strip())[0])
        return language.to_alpha3() if language.is_valid() else "und"
    except (ValueError, LookupError):
        return "und"


def fit(text: str, longest: int) -> str:
    """One line of at most `longest` code points, so of no more graphemes, cut between words if it can be."""
    text = _one_line(text)
    if len(text) <= longest:
        return text
    end = text.rfind(" ", longest // 2, longest)
    if end < 0:
        end = longest - 1
        while end > 1 and unicodedata.category(text[end]).startswith("M"):
            end -= 1
    return text[:end].rstrip(" ,;:-|–—\u200d") + "…"


def _short_title(title: str) -> str:
    """A long title of the form "Name | slogan" or "Home | Name" gives up all but the name."""
    lead = _TITLE_SEPARATOR.split(title)[0]
    generic = lead.lower() in ("", "home", "homepage", "index", "welcome", "overview", "introduction")
    if len(title) > LONGEST_TITLE:
        title = _TITLE_SEPARATOR.split(title)[-1] if generic else lead
    return fit(title, LONGEST_TITLE)


def _one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()
