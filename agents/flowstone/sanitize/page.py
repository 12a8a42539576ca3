"""One pass over an HTML tree, shared by link extraction and the cleaner so that both see the same URLs.

The output has no comment, and no raw text but CSS with nothing like a tag in it. Every "<" that can open a
tag is therefore one the serializer wrote, and a second parse finds no element or attribute that was not seen.
"""

from collections.abc import Iterator

from turbohtml import Doctype, Document, Element, Namespace, Node, Text

from flowstone.events.work import Nofollow
from flowstone.sanitize import images
from flowstone.sanitize.css import clean_css
from flowstone.sanitize.elements import ATTRIBUTES, TAGS, clean_element
from flowstone.sanitize.references import References, Router
from flowstone.sanitize.slots import Kind
from flowstone.urls.identity import route_of, without_fragment

MAX_TITLE = 2000  # characters: an unclosed <title> holds the whole page

# "self" matches nothing in a page opened from disk, or through a desktop reader's own scheme.
_OWN = "'self' data: file: zim:"
POLICY = (
    f"default-src {_OWN}; style-src {_OWN} 'unsafe-inline'; script-src 'none'; connect-src 'none'; "
    "form-action 'none'; base-uri 'none'"
)


def displaced(document: Document) -> Iterator[Element]:
    """Placeholders of the images in noscript, and refreshes that lead away from a captured page."""
    refreshes = document.select("noscript > meta")
    if refreshes and not _is_stub(document, refreshes[0].attr("content") or ""):
        yield from refreshes
    for noscript in document.select("noscript:has(> img, > picture)"):
        image = noscript.select_one("img")
        if image is None or image.attr("width") in ("0", "1"):  # a tracking pixel replaces nothing
            continue
        for siblings in noscript.previous_siblings, noscript.next_siblings:
            twin = next((node for node in siblings if not _is_blank(node)), None)
            if isinstance(twin, Element) and twin.tag == "img" and _stands_for(twin, image):
                yield twin
                break


def drop_notices(document: Document) -> None:
    """For a page whose scripts have run: "Please enable JavaScript", and styles that hide what they made."""
    for noscript in document.select("noscript:not(:has(img))"):
        noscript.extract()


def _is_stub(document: Document, refresh: str) -> bool:
    """Whether the page is empty, or holds one link only and that to where the refresh leads."""
    if links := document.select("a[href]"):
        href = links[0].attr("href")
        return len(links) == 1 and bool(href) and refresh.rstrip("'\" ").endswith(href or "")
    shown = document.select("body, body :not(script, style)")
    return not any(
        element.tag == "img" or any(isinstance(node, Text) and node.data.strip() for node in element.children)
        for element in shown
    )


def _is_blank(node: Node) -> bool:
    return not isinstance(node, Element) and not (isinstance(node, Text) and node.data.strip())


def _stands_for(twin: Element, image: Element) -> bool:
    attributes = {name: twin.attr(name) or "" for name in twin.attrs}
    images.load_eagerly("img", attributes)
    source = attributes.get("src", "")
    return images.is_placeholder(source) or source == image.attr("src")


def _having(names: frozenset[str]) -> str:
    return ",".join("[{}]".format(name.replace(":", "\\:")) for name in sorted(names))


_OF_INTEREST = f"{','.join(sorted(TAGS))},animateColor,animateTransform,animateMotion,{_having(ATTRIBUTES)}"
_FORCES_QUIRKS = (
    "abrupt-doctype",
    "missing-doctype",
    "missing-quote-before-doctype",
    "invalid-character-sequence-after-doctype",
)
_NOFOLLOW = ":is(a, area)[rel*=nofollow i]"
_MORE_THAN_A_LINK = f"a:is({_having(ATTRIBUTES - {'href'})})"


def visit(
    document: Document,
    references: References,
    *,
    change: bool,
    rendered: bool = False,
    nofollow: bool = False,
) -> None:
    """Records the URLs of the page, and if `change` is set makes it inert. `nofollow` covers every link."""
    if not references.depth:
        references.router = Router(document, references.url, rendered=rendered)
    references.encoding = document.encoding or references.encoding
    base = next((b for b in document.select("base[href]") if not b.closest("template,svg")), None)
    if base:
        references.set_base(base.attr("href") or "")
    if nofollow or document.select_one(_NOFOLLOW):
        references.nofollow = _unfollowed(document, references, nofollow)
    for element in document.select("a[download][href]"):
        references.downloads.add(references.absolute(without_fragment(element.attr("href") or "")))
    unusual = set(document.select(_MORE_THAN_A_LINK))
    gone = set(displaced(document))
    doomed = list(gone)
    link = references.link
    for element in document.select(_OF_INTEREST):
        if gone and element in gone:
            continue
        tag = element.tag
        # Nine in ten of the elements are plain links.
        if tag == "a" and not (unusual and element in unusual):
            href = element.attr("href") or ""
            written = link(href)
            if change and written != href:
                _set(element, "href", written)
            continue
        before = {name.lower(): element.attr(name) or "" for name in element.attrs}
        after = (
            None if "charset" in before and tag == "meta" else clean_element(tag.lower(), before, references)
        )
        if after is None or tag in ("style", "iframe"):
            gone.update(element.iter_elements())
        if after is None:
            doomed.append(element)
            continue
        css = clean_css(element.text, references) if tag == "style" else ""
        if change:
            _update(element, before, after)
            if tag in ("style", "iframe"):
                element.text = css
    for target in references.targets if references.nofollow else ():
        if target.kind is Kind.REFRESH:  # A page that has moved also links to where it went.
            references.nofollow.pop(target.url, None)
    if change:
        for element in doomed:
            element.extract()
        _strip(document, references)


def _unfollowed(document: Document, references: References, whole_page: bool) -> dict[str, Nofollow]:
    """A URL is left only if every link to it says so, and none calls it the next page."""
    asked: dict[str, set[str]] = {}
    for element in document.select(":is(a, area, link[rel~=next i])[href]"):
        href = (element.attr("href") or "").strip()
        path = without_fragment(href)
        if url := references.absolute(path) if path else without_fragment(references.url):
            relations = (element.attr("rel") or "").lower().replace(",", " ").split()
            word = next((word for word in ("next", "nofollow") if word in relations), "")
            for each in {url, url + route_of(href)}:
                asked.setdefault(each, set()).add(word)
    return {
        url: "page" if "" in words else "link"
        for url, words in asked.items()
        if "next" not in words and (whole_page or "" not in words)
    }


def _set(element: Element, name: str, value: str | None) -> None:
    if value is None:
        del element.attrs[name]
    else:
        element.attrs[name] = value


def _update(element: Element, before: dict[str, str], after: dict[str, str]) -> None:
    if before == after:
        return
    for name in list(element.attrs):
        if name.lower() not in after:
            del element.attrs[name]
    for name, value in after.items():
        if before.get(name) != value:
            element.attrs[name] = value


def _strip(document: Document, references: References) -> None:
    """The changes that bear on no URL."""
    for element in _nodes(document, '//@*[starts-with(name(), "on")]/..'):
        assert isinstance(element, Element)
        for name in [name for name in element.attrs if name.startswith("on")]:
            del element.attrs[name]
            references.removed["handlers"] += 1
    for query in "//comment()", "//processing-instruction()":
        for node in _nodes(document, query):
            node.extract()
            references.removed["comments"] += 1
    for element in document.select("noscript,xmp,plaintext"):
        if element.tag == "noscript":
            element.unwrap()
        else:
            element.tag = "pre"


def _nodes(document: Document, query: str) -> list[Node]:
    result = document.xpath(query)
    assert isinstance(result, list)
    return [node for node in result if isinstance(node, Node)]


def write(document: Document) -> bytes:
    """The visited page, with its slots still marked."""
    head = document.select_one("head")
    assert head is not None and document.root is not None, "the HTML parser always makes both"
    head.insert(0, Element("meta", {"charset": "utf-8"}))
    head.insert(1, Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}))
    head.insert(2, Element("meta", {"http-equiv": "x-dns-prefetch-control", "content": "off"}))
    return markup_of(document)


def markup_of(document: Document) -> bytes:
    assert document.root is not None
    return _doctype(document).encode() + document.root.encode()


def _doctype(document: Document) -> str:
    """With its identifiers, which choose the rendering mode and which the serializer leaves out."""
    doctype = next((node for node in document.children if isinstance(node, Doctype)), None)
    if doctype is None or _is_garbled(document):
        return ""
    identifiers = [text for text in (doctype.public_id, doctype.system_id) if text is not None]
    keyword = " PUBLIC" if doctype.public_id is not None else " SYSTEM" if identifiers else ""
    quoted = "".join(' "{}"'.format(text.replace('"', "'")) for text in identifiers)
    return f"<!DOCTYPE {doctype.name}{keyword}{quoted}>"


def _is_garbled(document: Document) -> bool:
    """A doctype with one of these errors means quirks mode, as no doctype does."""
    return any(error.code.startswith(_FORCES_QUIRKS) for error in document.errors)


def title_of(document: Document) -> str:
    for title in document.iter_elements("title"):
        if title.namespace is Namespace.HTML and not title.closest("template"):
            return " ".join(title.text.split())[:MAX_TITLE]
    return ""
