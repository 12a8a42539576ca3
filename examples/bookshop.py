"""A small shop to practise on, on loopback: python3 bookshop.py [PORT]"""

import contextlib
import itertools
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ADJECTIVES = ("Silent", "Amber", "Hollow", "Winter")
NOUNS = ("Harbour", "Orchard", "Lighthouse", "Meadow", "Compass", "Heron")
AUTHORS = ("Ada Marsh", "Ben Okafor", "Chie Tanaka")
SHELVES = ("/", "/shelf/2", "/shelf/3")
HOURS = """<p id="hours"></p>
<script>document.getElementById("hours").textContent = "Open from nine until dusk.";</script>"""


def page(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<nav><a href="/">Books</a> <a href="/hours">Opening hours</a></nav>
<main><h1>{title}</h1>
{body}
</main></html>"""


def site() -> dict[str, str]:
    pages, cards = {"/hours": page("Opening hours", HOURS)}, []
    for number, (adjective, noun) in enumerate(itertools.product(ADJECTIVES, NOUNS), 1):
        title, author = f"The {adjective} {noun}", AUTHORS[number % len(AUTHORS)]
        pages[f"/book/{number}"] = page(title, f"<p>{author} tells of one year and one {noun.lower()}.</p>")
        cards.append(
            f'<div class="book"><h3><a href="/book/{number}">{title}</a></h3>'
            f'<p class="author">{author}</p><p class="price">£{5 + number / 2:.2f}</p></div>'
        )
    menu = " ".join(f'<a href="{path}">Shelf {number}</a>' for number, path in enumerate(SHELVES, 1))
    for number, path in enumerate(SHELVES):
        pages[path] = page("The bookshop", "\n".join([*cards[number :: len(SHELVES)], menu]))
    return pages


class Shop(BaseHTTPRequestHandler):
    pages = site()

    def do_GET(self) -> None:
        if self.path not in self.pages:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(self.pages[self.path].encode())


with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Shop) as server:
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
