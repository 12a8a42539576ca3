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

from flowstone.archive.contents import FOLDER_HOST, Label
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.urls.identity import split, url_key

MAX_TITLE = 30
MAX_DESCRIPTION = 80
MAX_PAGE_TITLE = 240

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_TITLE_SEPARATOR = re.compile(r" [-|–—·•»] |: ")


class Site(NamedTuple):
    seeds: tuple[str, ...]
    title: str
    description: str
    page: Document  # gives the language and the icon
    label: Label = Label()


def metadata(site: Site, captured_at: float, media_types: Iterable[str]) -> dict[str, str]:
    source = site.seeds[0]
    host = split(source).host
    title = site.label.title or _short_title(_one_line(site.title) or host)
    # A folder's stand-in address would tell a reader nothing, and give all folders one name.
    subject = title if host == FOLDER_HOST else url_key(source)
    counts = Counter(media_type.partition(";")[0] for media_type in media_types)
    name = "_".join(re.findall(r"[\w.-]+", unquote(subject)))[:100] or host
    more = f" and {len(site.seeds) - 1} more" if len(site.seeds) > 1 else ""
    return {
        "Name": name + more.replace(" ", "_"),
        "Title": title,
        "Description": site.label.description
        or fit(site.description, MAX_DESCRIPTION)
        or fit(f"Offline copy of {subject.rstrip('/')}{more}", MAX_DESCRIPTION),
        "Language": site.label.language or language_code(site.page.language),
        "Date": datetime.fromtimestamp(captured_at, UTC).date().isoformat(),
        "Creator": title if host == FOLDER_HOST else host,
        "Publisher": "Flowstone",
        **({} if host == FOLDER_HOST else {"Source": source}),
        "Scraper": f"Flowstone {version('flowstone')}",
        "Counter": ";".join(f"{media_type}={count}" for media_type, count in sorted(counts.items())),
    }


def checked_text(text: str | None, flag: str, longest: int) -> str:
    """A user's words are refused where a site's would be cut."""
    if text is None:
        return ""
    line = unicodedata.normalize("NFC", _one_line(text))
    if not line:
        raise InputError(f"{flag} is empty. Give some text, or leave the flag out to use the site's own.")
    if len(line) > longest:
        raise InputError(
            f"{flag} has {len(line)} characters, and openZIM allows {longest}. "
            f"Shorten it, for example to {fit(line, longest)!r}."
        )
    return line


def checked_languages(tags: str | None) -> str:
    codes = {tag: language_code(tag) for tag in ([] if tags is None else tags.split(","))}
    for tag, code in codes.items():
        if code == "und" and tag.strip() != "und":
            raise InputError(f"--language {tag!r} is no language code. Give one such as en, fra or pt-BR.")
    return ",".join(dict.fromkeys(codes.values()))


def page_title(document: Document) -> str:
    """An untitled page goes by its file name, since a reader would otherwise suggest its whole path."""
    if title := fit(document.title, MAX_PAGE_TITLE):
        return title
    name = url_key(document.url).partition("?")[0].rstrip("/").rpartition("/")[2]
    return fit(re.sub(r"\.x?html?$", "", unquote(name)), MAX_PAGE_TITLE) or split(document.url).host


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
    if len(title) > MAX_TITLE:
        title = _TITLE_SEPARATOR.split(title)[-1] if generic else lead
    return fit(title, MAX_TITLE)


def _one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()
