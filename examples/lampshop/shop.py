"""A lamp shop on loopback, with a search API, a sale page and a page for each lamp.

Usage: python3 shop.py [PORT]
"""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KINDS = ("Desk", "Floor", "Wall", "Reading", "Pendant")
LAMPS = [{"id": n, "name": f"{KINDS[n % 5]} lamp {n}", "price": 20 + 2.5 * n} for n in range(1, 24)]
ON_SALE = LAMPS[::2]
PAGE = 5

MORE = """<button class=more>Load more</button><script>
document.querySelector(".more").onclick = async ({ target }) => {
  const answer = await fetch(`/sale/more?from=${document.querySelectorAll(".card").length}`);
  document.querySelector("main").insertAdjacentHTML("beforeend", await answer.text());
  if (answer.headers.has("x-last")) target.remove();
};
</script>"""


def page(title: str, body: str) -> str:
    return f"<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title><h1>{title}</h1>{body}"


def cards(start: int) -> str:
    return "".join(
        f"<div class=card><a href=/lamp/{lamp['id']}>{lamp['name']}</a> "
        f"<del>€{lamp['price']:.2f}</del> <b>€{lamp['price'] - 5:.2f}</b></div>"
        for lamp in ON_SALE[start : start + PAGE]
    )


def lamp_page(number: int) -> str:
    lamp = LAMPS[number - 1]
    offer = {"@type": "Offer", "price": lamp["price"], "priceCurrency": "EUR"}
    product = {"@context": "https://schema.org", "@type": "Product", "name": lamp["name"], "offers": offer}
    return page(
        str(lamp["name"]),
        f"<script type=application/ld+json>{json.dumps(product | {'sku': f'L-{number:03}'})}</script>"
        f"<p class=stock>{number % 7} in stock</p>",
    )


def search(cursor: str | None) -> str:
    start = int(base64.b64decode(cursor)) if cursor else 0
    hits = [lamp | {"url": f"/lamp/{lamp['id']}"} for lamp in LAMPS[start : start + PAGE]]
    after = base64.b64encode(b"%d" % (start + PAGE)).decode() if start + PAGE < len(LAMPS) else None
    return json.dumps({"hits": hits, "page": {"cursor": after}})


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(search(query.get("cursor")), "application/json")

    def do_GET(self) -> None:
        if self.path == "/sale":
            self.answer(page("Sale", f"<main>{cards(0)}</main>{MORE}"))
        elif self.path.startswith("/sale/more?from="):
            start = int(self.path.partition("=")[2])
            self.answer(cards(start), is_last=start + PAGE >= len(ON_SALE))
        elif self.path in {f"/lamp/{lamp['id']}" for lamp in LAMPS}:
            self.answer(lamp_page(int(self.path.removeprefix("/lamp/"))))
        else:
            self.send_error(404)

    def answer(self, text: str, media_type: str = "text/html", is_last: bool = False) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        if is_last:
            self.send_header("X-Last", "yes")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8001), Shop)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
