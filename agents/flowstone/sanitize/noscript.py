"""What must go, or stay, once the content of noscript shows."""

from collections.abc import Iterator

from turbohtml import Document, Element, Node, Text

from flowstone.sanitize import images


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
