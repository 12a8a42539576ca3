"""Redesigns generated sites at random, and counts the values that healed rules get right, null and wrong.

    python -m tests.benchmarks.healing.redesigns [--seeds N] [--first SEED] [--verbose]

A rule learns from two pages of one design. It is then run on another design: on one of those pages ("seen"),
on a page of other items ("unseen"), and on pages of other kinds, where any row is wrong.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from html import escape

from tests.benchmarks.healing.runs import Home

SYLLABLES = [
    "ka",
    "lo",
    "mi",
    "ren",
    "tor",
    "vel",
    "an",
    "is",
    "bru",
    "sha",
    "do",
    "fen",
    "gal",
    "pe",
    "ur",
    "wick",
]
UTILITIES = [
    "flex",
    "mt-1",
    "mt-2",
    "p-2",
    "px-4",
    "text-sm",
    "text-lg",
    "font-bold",
    "truncate",
    "block",
    "grow",
    "italic",
]
SYNONYMS = {"title": "name", "price": "amount", "maker": "brand", "tags": "chip", "stock": "availability"}
MONEY = ["${:.2f}", "£{:.2f}", "{:.2f} €", "USD {:.2f}"]


def phrase(chance, low, high):
    count = chance.randint(low, high)
    return " ".join("".join(chance.choices(SYLLABLES, k=chance.randint(2, 3))) for _ in range(count))


class Catalogue:
    """The facts of one site. The rule takes some, and the rest are decoys."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.seed, self.money = seed, chance.choice(MONEY)
        self.folder = chance.choice(["/p", "/books", "/item", "/catalogue/goods"])
        self.makers = [phrase(chance, 1, 2).title() for _ in range(chance.choice([4, 8, 60]))]
        self.towns = [phrase(chance, 1, 1).title() for _ in range(6)]
        self.tags = [phrase(chance, 1, 1) for _ in range(8)]
        extras = ["image", "maker", "stock", "tags", "code", "date", "rating", "summary"]
        self.fields = ["title", "price", "link", *chance.sample(extras, chance.randint(1, 5))]
        self.decoys = [name for name in extras if name not in self.fields] + [
            "was",
            "delivery",
            "reviews",
            "town",
            "updated",
        ]

    def item(self, number, later):
        fixed, moving = random.Random(f"{self.seed} {number}"), random.Random(f"{self.seed} {number} {later}")
        title = phrase(fixed, 2, 4).title()
        price = fixed.uniform(9, 200) * moving.uniform(0.85, 1.15)
        slug = title.lower().replace(" ", "-") if self.seed % 2 else number
        return {
            "title": title,
            "price": self.money.format(price),
            "link": f"{self.folder}/{slug}",
            "image": f"/media/{number}.jpg",
            "maker": fixed.choice(self.makers),
            "town": fixed.choice(self.towns),
            "stock": f"{moving.randint(1, 60)} in stock",
            "reviews": f"{moving.randint(1, 60)} reviews",
            "tags": fixed.sample(self.tags, fixed.randint(1, 3)),
            "code": f"{fixed.choice('ABC')}X-{fixed.randint(1000, 9999)}",
            "date": f"20{fixed.randint(10, 25)}-{fixed.randint(1, 12):02}-{fixed.randint(1, 28):02}",
            "updated": f"2026-{moving.randint(1, 12):02}-{moving.randint(1, 28):02}",
            "rating": f"{fixed.uniform(1, 5):.1f}",
            "summary": phrase(fixed, 9, 16).capitalize() + ".",
            "was": self.money.format(price * 1.3) if moving.random() < 0.4 else None,
            "delivery": self.money.format(moving.uniform(2, 9)),
        }

    def items(self, page, later):
        numbers = range(page * 12, page * 12 + 12)
        return [self.item(n + 5000 * (later and n % 5 == 0), later) for n in numbers]


class Design:
    def __init__(self, catalogue, chance, old):
        self.chance, self.old, self.classes = chance, old, {}
        self.naming = "plain" if old else chance.choice(["words", "hashed", "utility", "none"])
        self.table = chance.random() < 0.2
        self.removed = None if old or chance.random() < 0.3 else chance.choice(catalogue.fields[1:])
        self.parts = [name for name in catalogue.fields if name != self.removed]
        self.parts += chance.sample(catalogue.decoys, chance.randint(0, 2 if old else 4))
        chance.shuffle(self.parts)
        self.tags = {name: chance.choice(["span", "div", "p", "b", "small"]) for name in self.parts}
        self.tags |= {
            "title": chance.choice(["h2", "h3", "h4", "div"]),
            "was": chance.choice(["del", "s", "span"]),
        }
        self.labelled = {name for name in self.parts if chance.random() < 0.25} - {"title", "link", "image"}
        self.wrapped = {name for name in self.parts if chance.random() < 0.3} | {"tags"}
        self.linked_title, self.split = chance.random() < 0.6, chance.randrange(len(self.parts))
        self.box = chance.choice(["div", "li", "article"])

    def named(self, name):
        if name not in self.classes:
            self.classes[name] = {
                "plain": name,
                "words": "c-" + self.chance.choice([name, SYNONYMS.get(name, name)]),
                "hashed": f"css-{self.chance.getrandbits(24):x}",
                "utility": " ".join(self.chance.sample(UTILITIES, 2)),
                "none": "",
            }[self.naming]
        return f' class="{self.classes[name]}"' if self.classes[name] else ""

    def part(self, name, item, alone):
        value, tag = item[name], "h1" if alone and name == "title" else self.tags[name]
        if value is None or (name == "link" and (alone or self.linked_title)):
            return ""
        if name == "link":
            return f'<a{self.named(name)} href="{value}">View</a>'
        if name == "image":
            return f'<img{self.named(name)} src="{value}">'
        texts = [escape(text) for text in (value if name == "tags" else [value])]
        if name == "title" and self.linked_title and "link" in self.parts and not alone:
            texts = [f'<a{self.named("link")} href="{item["link"]}">{texts[0]}</a>']
        html = " ".join(f"<{tag}{self.named(name)}>{text}</{tag}>" for text in texts)
        if name in self.labelled and (alone or not self.table):
            return f"<div><span>{name.title()}:</span> {html}</div>"
        return f"<div{self.named('box-' + name[::-1])}>{html}</div>" if name in self.wrapped else html

    def card(self, item, alone=False):
        parts = [self.part(name, item, alone) for name in self.parts]
        if self.table and not alone:
            return f"<tr{self.named('entry')}>{''.join(f'<td>{part}</td>' for part in parts)}</tr>"
        head, rest = " ".join(parts[: self.split]), " ".join(parts[self.split :])
        return f"<{self.box}{self.named('entry')}>{head}<div{self.named('body')}>{rest}</div></{self.box}>"

    def listing(self, items):
        cards = "".join(map(self.card, items))
        if self.table:
            return (
                f"<table><tr>{''.join(f'<th>{name.title()}</th>' for name in self.parts)}</tr>{cards}</table>"
            )
        return f"<div{self.named('results')}>{cards}</div>"

    def page(self, title, body, others):
        tiles = "".join(
            f'<div{self.named("tile")}><img src="{i["image"]}"><a href="{i["link"]}">{i["title"]}</a> '
            f"<i>{i['price']}</i></div>"
            for i in others
        )
        strip = "" if self.old else f"<section><h2>Popular now</h2>{tiles}</section>"
        menu = "".join(f'<li><a href="/{name}">{name.title()}</a></li>' for name in ["home", "about", "help"])
        return f"<title>{title} - Shop</title><header><ul>{menu}</ul></header><main>{body}{strip}</main>"


def heal(rule, before, path, html):
    with Home() as home:
        home.run_site(rule, before)
        return home.run_site(rule, {path: html})


def trial(seed):
    """Yields (case, outcome, detail) for every value."""
    catalogue, chance = Catalogue(seed), random.Random(f"design {seed}")
    old, new = Design(catalogue, chance, old=True), Design(catalogue, chance, old=False)
    others = catalogue.items(20, True)[:4]

    def page(kind, design, number):
        items = catalogue.items(number, design is new)
        if kind == "listing":
            return f"/list/{number}", design.page("Goods", design.listing(items), others), items
        return (
            items[1]["link"],
            design.page(items[1]["title"], design.card(items[1], True), others),
            items[1:2],
        )

    for kind, other in [("listing", "detail"), ("detail", "listing")]:
        names = [name for name in catalogue.fields if kind == "listing" or name != "link"]
        attrs = {"link": "href", "image": "src"}
        fields = {n: {"selector": f".{n}", "attr": attrs.get(n, "text"), "many": n == "tags"} for n in names}
        rule = {"name": kind, "fields": fields} | ({"item": ".entry"} if kind == "listing" else {})
        before = dict(page(kind, old, number)[:2] for number in range(2 if kind == "listing" else 5))
        for case, number in [("seen", 1), ("unseen", 7)]:
            path, html, items = page(kind, new, number)
            rows = heal(rule, before, path, html)
            if rows and len(rows) != len(items):
                yield from [(f"{kind}, {case}", "wrong", f"{len(rows)} rows")] * len(items) * len(names)
                continue
            for item, row in zip(items, rows or [{}] * len(items), strict=True):
                for name in names:
                    got = row.get(name) or None
                    if name == new.removed:
                        yield f"{kind}, removed field", "wrong" if got else "null", f"{name}: {got}"
                    else:
                        outcome = "right" if got == item[name] else "wrong" if got else "null"
                        yield f"{kind}, {case}", outcome, f"{name}: {got} for {item[name]} ({new.naming})"
        about = new.page("About", "<h1>About Us</h1><p>We have sold good things since 1987.</p>", others)
        empty = new.page("Goods", "<p>Nothing was found.</p>", others)
        for path, html in [page(other, new, 3)[:2], ("/about", about), ("/list/99", empty)]:
            yield f"{kind}, other kind of page", "wrong" if heal(rule, before, path, html) else "null", path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=150)
    parser.add_argument("--first", type=int, default=3000)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    counts, started = defaultdict(Counter), time.process_time()
    for seed in range(options.first, options.first + options.seeds):
        shown = set()
        for case, outcome, detail in trial(seed):
            counts[case][outcome] += 1
            missed = outcome == "wrong" or (outcome == "null" and case.endswith("seen"))
            if options.verbose and missed and (key := (case, detail.partition(":")[0])) not in shown:
                shown.add(key)
                print(seed, case, outcome, detail)
    print("| Case | Count | Right | Null | Wrong |\n|---|---|---|---|---|")
    for case, count in sorted(counts.items()):
        shares = " | ".join(f"{count[name] / count.total():.1%}" for name in ("right", "null", "wrong"))
        print(f"| {case} | {count.total():,} | {shares} |")
    print(f"{time.process_time() - started:.0f} CPU seconds")


if __name__ == "__main__":
    main()
