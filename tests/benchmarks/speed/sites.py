"""Sites that are written for the benchmark. The same size always gives the same files."""

import itertools
import json
import random

FAN_OUT = 10
_STYLE = "body { font: 16px/1.5 sans-serif; max-width: 45em; margin: auto } nav a { margin-right: 1em }"
_SHELL = """<!doctype html><html lang=en><meta charset=utf-8><title>Loading</title>
<link rel=stylesheet href=/site.css><div id=app></div><script src=/app.js></script>"""
_APP = """
const name = location.pathname === "/" ? "/index" : location.pathname.replace(/\\.html$/, "");
fetch(`${name}.json`).then((reply) => reply.json()).then(({ title, body }) => {
  document.title = title;
  document.getElementById("app").innerHTML = body;
});
"""


def static(folder, pages):
    """A tree of articles of about 4 kB, each with 5 links across it."""
    for path, title, body in _articles(folder, pages):
        head = f"<meta charset=utf-8><title>{title}</title><link rel=stylesheet href=/site.css>"
        path.write_text(f"<!doctype html><html lang=en>{head}{body}")
    return folder


def client_rendered(folder, pages):
    """The same, but every page is an empty shell that a script fills from a JSON file, links included."""
    for path, title, body in _articles(folder, pages):
        path.write_text(_SHELL)
        path.with_suffix(".json").write_text(json.dumps({"title": title, "body": body}))
    (folder / "app.js").write_text(_APP)
    return folder


def _articles(folder, pages):
    chance = random.Random(pages)
    syllables = [first + second for first in "bdfgklmnprstv" for second in "aeiou"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(20_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(chance.choices(words, cum_weights=zipf, k=length)).capitalize()

    def links(numbers):
        return " ".join(f'<a href="/{_name(number)}">{text(2)}</a>' for number in numbers)

    folder.mkdir()
    (folder / "site.css").write_text(_STYLE)
    for number in range(pages):
        title = text(5)
        children = range(number * FAN_OUT + 1, min((number + 1) * FAN_OUT + 1, pages))
        paragraphs = "".join(f"<p>{text(35)}. {text(35)}.</p>" for _ in range(8))
        across = links(chance.choices(range(pages), k=5))
        body = f"<nav>{links([0, *children])}</nav><main><h1>{title}</h1>{paragraphs}</main>"
        path = folder / _name(number)
        path.parent.mkdir(exist_ok=True)
        yield path, title, f"{body}<footer>{across}</footer>"


def _name(number):
    return f"part-{number // 1000}/article-{number}.html" if number else "index.html"
