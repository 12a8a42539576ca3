"""A small site of our own, with one of most things that a crawl meets."""

import io

from PIL import Image
from tests.support.site import Reply

PAGES = {"/", "/plants/fern.html", "/plants/moss/", "/unlinked.html"}


def png(colour, size=(48, 48)):
    image = io.BytesIO()
    Image.new("RGB", size, colour).save(image, "PNG")
    return image.getvalue()


def page(title, body):
    return (
        f'<!doctype html><html lang="en"><title>{title}</title><link rel="stylesheet" href="/style.css">'
        f'<link rel="icon" href="/icon.png"><h1>{title}</h1>{body}'
    )


def garden(elsewhere):
    """`elsewhere` is a second site, which serves the font."""
    elsewhere.routes["/leaf.woff2"] = Reply(b"wOF2 not much of a font", media_type="font/woff2")
    fern = page("Fern", '<a href="../index.html">Home</a> <a href="moss">Moss</a>')
    return {
        "/robots.txt": "User-agent: *\nDisallow: /shed\n",
        "/sitemap.xml": lambda request: (
            '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
            f"<url><loc>http://{request.headers['Host']}/unlinked.html</loc></url></urlset>"
        ),
        "/": page(
            "The garden",
            '<a href="plants/fern.html?utm_source=home#care">Fern</a> <a href="/old">Moss</a>'
            '<a href="/shed">Shed</a> <a href="/gone.html">Gone</a> <img src="/beds.png" onload="alert(1)">'
            f'<a href="{elsewhere.url("/shop")}">Shop</a> <script>document.title += ""</script>'
            f"<p>{'Ferns and mosses grow along the north block. ' * 10}</p>",
        ),
        "/plants/fern.html": fern,
        "/plants/fern.html?utm_source=home": fern,
        "/old": Reply(status=301, headers={"Location": "/plants/moss/"}),
        "/plants/moss": Reply(status=301, headers={"Location": "/plants/moss/"}),
        "/plants/moss/": page("Moss", '<a href="../fern.html">Fern</a>'),
        "/unlinked.html": page("Compost", "<p>Only the sitemap knows this page.</p>"),
        "/shed": page("Shed", ""),
        "/style.css": (
            f"@font-face {{ font-family: leaf; src: url({elsewhere.url('/leaf.woff2')}) }}"
            "h1 { color: rgb(0, 100, 0); background: url(wall.png) }"
        ),
        "/icon.png": png("green"),
        "/beds.png": png("brown"),
        "/wall.png": png("wheat"),
    }


def chain(length, **reply):
    """Pages that each link to the next two."""
    return {
        "/" if n == 0 else f"/{n}": Reply(
            f"<title>Page {n}</title>"
            + "".join(f'<a href="/{m}">on</a>' for m in (n + 1, n + 2) if m < length),
            **reply,
        )
        for n in range(length)
    }
