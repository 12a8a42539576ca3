"""Names a page's template: pages with the same name need a browser, or do without one, alike.

The name covers the host, the shape of the URL, the scripts, and the places that scripts tend to fill.
Numbers and string literals are masked, because they carry a page's data and not its behaviour.
"""

import heapq
import re
from collections import Counter

from turbohtml import Document, Element

from flowstone.events.base import event_id
from flowstone.urls.identity import resolve, split

_DATA = re.compile(r""""(?:[^"\\\n]|\\.){0,2000}"|'(?:[^'\\\n]|\\.){0,2000}'|\d+|\s+""")
_NUMBERS = re.compile(r"\d+")
MAX_TAGS = 30
_VERSION = re.compile(r"[.-](?:min|[0-9a-f]{6,}|v?\d[\d.]*)(?=[.-])")
_MAX_SCRIPT = 20_000
_MOUNTS = ":is(div, section, main, article, aside, ul, ol, tbody, table, select):not(:has(*)), canvas"
_BLANKS = ":is(span, p, td, strong, time, output):empty"
_WIDGETS = (
    "[aria-expanded=false], [role=tabpanel], [hidden], [data-src], "
    "[style*='display:none'], [style*='display: none'], "
    "[class*=mermaid], [class*=math], [class*=accordion], [class*=faq]"
)
_VALUE = re.compile(r"'data-|\b(price|stock|total|count|amount|rating)[\w-]{0,8}\[")
_WAITING = re.compile(r"\W*(loading\b.{0,30}|please wait.{0,30})?\W*", re.IGNORECASE | re.DOTALL)

# Markup that does nothing without a script, or a server.
SCRIPTED = (
    "body[onload], [onclick], [onchange], [onmouseover], a[href^='javascript:' i], "
    "form:not([method=post i]):not(:has(textarea, input:not([type=submit i]))) select[name]"
)
MAX_FEATURES = 1000
MAX_COUNTED = 6  # controls of a kind
_CONTROLS = f"{SCRIPTED}, button, select, [role=button], [role=tab], [aria-expanded]"
_NAMED = ":is(div, nav, aside, header, main, ul, ol, table, form, canvas, button, select, dialog)[id]"
_ATTRIBUTE = re.compile(rb" (data-[a-z0-9-]{1,40})")
_TAG = re.compile(rb"<(pre|code|table|img|svg|details|dialog|video|iframe|time|math|[a-z]+-[a-z-]{1,40})[ >]")
_TEX = re.compile(rb"\\[(\[]|\$\$|\\begin\{")
_SOUGHT = re.compile(r"""(?<![\w"'=:(-])[a-z][a-z0-9-]*|[.#][\w-]+|\[data-[\w-]+""")


def is_run(script: Element) -> bool:
    kind = (script.attr("type") or "").strip().lower()
    # Cloudflare's loader prefixes the type with a token, and runs the script itself.
    return kind in ("", "module") or "javascript" in kind or "ecmascript" in kind or kind.endswith("-module")


def template_of(document: Document, url: str) -> str:
    """Empty for a page that runs no script."""
    scripts = {_script(script, url) for script in document.select("script") if is_run(script)}
    scripts |= {_DATA.sub("", each.attr("onload") or "") for each in document.select("body[onload]")}
    if not scripts and document.select_one(SCRIPTED):
        scripts = {"handlers"}
    if not scripts:
        return ""
    parts = split(url)
    shape = parts.path.count("/"), bool(parts.query)
    return event_id(parts.host, *shape, *sorted(scripts), *sorted(_places(document)))[:16]


def features_of(document: Document, body: bytes) -> tuple[str, ...]:
    """What a page has that a script may look for, spelled as in a selector.

    Those that start with "!" matter whether or not one was seen to: its controls, and formulas.
    """
    classes = document.xpath("//@class")
    assert isinstance(classes, list)
    found = {f".{name}" for names in set(map(str, classes)) for name in names.split()}
    found |= {f"#{each.attr('id')}" for each in document.select(_NAMED)}
    found |= {f"[{name.decode()}" for name in set(_ATTRIBUTE.findall(body))}
    found |= {name.decode() for name in set(_TAG.findall(body))}
    kinds = Counter(
        f"{each.tag}.{each.attr('class') or ''}".split()[0] for each in document.select(_CONTROLS)
    )
    found |= {f"!{_NUMBERS.sub('', kind)} {min(count, MAX_COUNTED)}" for kind, count in kinds.items()}
    found |= {"!formula"} if _TEX.search(body) and _has_formula(document) else set()
    return tuple(
        heapq.nsmallest(MAX_FEATURES, (each[:60] for each in found), lambda each: (each[0] == "#", each))
    )


def _has_formula(document: Document) -> bool:
    """Typesetters leave code alone, where regular expressions and shells have the same signs."""
    code = document.select(":is(pre, code, script, style, textarea):not(:is(pre, code) *)")
    texts = [document.text, *(each.text for each in code)]
    everywhere, *in_code = (len(_TEX.findall(text.encode(errors="replace"))) for text in texts)
    return everywhere > sum(in_code)


def sought_features(selectors: str) -> set[str]:
    return set(heapq.nsmallest(MAX_FEATURES, {each[:60] for each in _SOUGHT.findall(selectors)}))


def tags_of(document: Document) -> tuple[str, ...]:
    """What a site is made with: its generator, and the names of its scripts and stylesheets."""
    tags = set()
    for meta in document.select("meta[name=generator i]"):
        tags.add("generator:" + re.split(r"[\s:]*v?\d", (meta.attr("content") or "").lower())[0].strip())
    for element in document.select("script[src], link[rel~=stylesheet i]"):
        name = (element.attr("src") or element.attr("href") or "").partition("?")[0].rpartition("/")[2]
        tags.add(f"{'script' if element.tag == 'script' else 'sheet'}:{_VERSION.sub('', name.lower())}")
    return tuple(sorted(tag[:60] for tag in tags if not tag.endswith(":"))[:MAX_TAGS])


def _script(script: Element, url: str) -> str:
    if source := script.attr("src"):
        return (resolve(source, url) or source).partition("?")[0]
    return _DATA.sub("", script.text[:_MAX_SCRIPT])


def _places(document: Document) -> set[str]:
    empty = [each for each in document.select(_MOUNTS) if _WAITING.fullmatch(each.text[:100])]
    # Most empty spans are link targets or spacing, which differ from page to page.
    empty += [each for each in document.select(_BLANKS) if _VALUE.search(_name(each))]
    places = {_name(each) for each in empty if each.attrs}
    return places | {f"{each.tag} widget" for each in document.select(_WIDGETS)}


def _name(element: Element) -> str:
    data = sorted(name for name in element.attrs if name.startswith("data-"))
    return _NUMBERS.sub("", f"{element.tag}.{element.attr('class') or element.attr('id')}{data}")
