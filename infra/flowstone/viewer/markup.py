"""The viewer's own HTML: the box added to an archive's pages, and the page of results. Pure."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from typing import NamedTuple
from urllib.parse import urlencode

PAGE_SIZE = 20
MAX_QUERY = 200

_FIELD_STYLE = """
input,button{font:16px system-ui,sans-serif;padding:7px 12px;border-radius:7px;margin:0}
input{flex:1;min-width:0;border:1px solid #8892a0;background:#fff;color:#111}
button{border:0;background:#1d5fd1;color:#fff;cursor:pointer}
"""
# The checkbox turns the box from how it starts: open on a wide screen, and shut on a narrow one.
_BOX_STYLE = """
div{position:fixed;z-index:2147483647;right:12px;bottom:12px;display:flex;align-items:center;gap:2px;
background:#1c2430;border-radius:12px;box-shadow:0 2px 12px #0007;direction:ltr;visibility:visible}
form{display:flex;gap:6px;padding:6px 0 6px 6px;margin:0;width:min(340px,100vw - 76px)}
#turn{appearance:none;flex:none;width:40px;height:40px;padding:0;border:0;background:none;color:#fff;
cursor:pointer;display:grid;place-content:center;font-size:22px}
#turn::before{content:"\\d7"}
@media (width>700px){form:has(+:checked){display:none}#turn:checked::before{content:"\\1f50d"}}
@media (width<=700px){form:has(+:not(:checked)){display:none}#turn:not(:checked)::before{content:"\\1f50d"}}
@media print{div{display:none}}
"""
# Room to scroll the last links clear of it. Under a transformed body, nothing can be fixed to the screen.
_ROOM_STYLE = """
@media screen and (width<=700px){html::after{content:"";display:block;clear:both;height:64px}}
body{transform:none!important;will-change:auto!important}
"""
_PAGE_STYLE = """
:root{color-scheme:light dark}
body{font:16px/1.5 system-ui,sans-serif;max-width:46rem;margin:1.5rem auto;padding:0 1rem;
overflow-wrap:anywhere}
form{display:flex;gap:6px;margin:.75rem 0}
h2{font-size:1rem;margin:1.5rem 0 .5rem}
ul,ol{list-style:none;padding:0;margin:0}
ol li{margin-bottom:1.1rem} ol a{font-size:1.1rem} ol p{margin:0}
a{text-decoration:none} a:hover{text-decoration:underline}
small{display:block;opacity:.7} mark{background:none;color:inherit;font-weight:700}
nav{display:flex;gap:1.5rem} [role=note]{border-left:3px solid #d99a00;padding-left:.75rem}
"""
_SCRIPT = """
const box = document.querySelector("input"), titles = document.getElementById("titles");
box.addEventListener("input", async () => {
  const q = box.value;
  const reply = await (await fetch("suggest?" + new URLSearchParams({q}))).json();
  if (q !== box.value) return;
  titles.hidden = !reply.suggestions.length;
  titles.querySelector("ul").replaceChildren(...reply.suggestions.map(({title, url}) => {
    const item = document.createElement("li");
    item.append(Object.assign(document.createElement("a"), {href: url, textContent: title, dir: "auto"}));
    return item;
  }));
});
"""


class Link(NamedTuple):
    title: str
    url: str


class Result(NamedTuple):
    link: Link
    path: str
    snippet: list[tuple[str, bool]]


class Found(NamedTuple):
    query: str
    page: int
    total: int
    titles: list[Link]
    results: list[Result]
    notes: list[str]


def search_box(action: str, titles: Iterable[str]) -> bytes:
    """ASCII, to suit the page's encoding. The shadow root keeps its styles and the page's apart."""
    options = "".join(f'<option value="{escape(title)}">' for title in titles)
    return (
        '<flowstone-search style="all:initial!important"><template shadowrootmode="open">'
        f"<style>{_FIELD_STYLE}{_BOX_STYLE}</style><div>{_form(action, 'list=titles required')}"
        '<input type="checkbox" id="turn" aria-label="Show or hide the search"></div>'
        f'<datalist id="titles">{options}</datalist></template>'
        f"<style>{_ROOM_STYLE}</style></flowstone-search>"
    ).encode("ascii", "xmlcharrefreplace")


def results_policy() -> str:
    """Only this page runs a script, and only the one above."""
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def results_page(action: str, archive: str, found: Found) -> bytes:
    field = f'value="{escape(found.query)}"' if found.query else "autofocus"
    titles = "".join(f"<li>{_link(link)}</li>" for link in found.titles)
    notes = "".join(f'<p role="note">{escape(note)}</p>' for note in found.notes)
    return (
        '<!DOCTYPE html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(found.query or 'Search')} - {escape(archive)}</title>"
        f"<style>{_FIELD_STYLE}{_PAGE_STYLE}</style>"
        f"<header>{_link(Link(archive, '/'))}{_form(action, field)}</header><main>{notes}"
        f'<section id="titles"{"" if titles else " hidden"}><h2>Titles</h2><ul>{titles}</ul></section>'
        f"{_results(found) if found.query else ''}</main><script>{_SCRIPT}</script>"
    ).encode(errors="replace")


def _form(action: str, attributes: str) -> str:
    return (
        f'<form role="search" action="{action}" target="_self" accept-charset="utf-8">'
        f'<input type="search" name="q" maxlength="{MAX_QUERY}" autocomplete="off" accesskey="s" '
        f'placeholder="Search this archive" aria-label="Search this archive" {attributes}>'
        "<button>Search</button></form>"
    )


def _link(link: Link) -> str:
    return f'<a dir="auto" href="{escape(link.url)}">{escape(link.title)}</a>'


def _results(found: Found) -> str:
    before = (found.page - 1) * PAGE_SIZE
    if found.results:
        heading = f"Results {before + 1:,} to {before + len(found.results):,} of {found.total:,}"
    else:
        heading = "No more results" if found.page > 1 else "No page's text has all these words"
    steps = [("Previous", found.page - 1)] if found.page > 1 else []
    if before + PAGE_SIZE < found.total:
        steps.append(("Next", found.page + 1))
    paging = "".join(_link(Link(name, "?" + urlencode({"q": found.query, "page": n}))) for name, n in steps)
    return f"<h2>{heading}</h2><ol>{''.join(map(_result, found.results))}</ol><nav>{paging}</nav>"


def _result(result: Result) -> str:
    text = "".join(f"<mark>{escape(piece)}</mark>" if hit else escape(piece) for piece, hit in result.snippet)
    return f'<li>{_link(result.link)}<small>{escape(result.path)}</small><p dir="auto">{text}</p></li>'
