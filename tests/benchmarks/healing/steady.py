"""Counts the values that are wrong or healed on shops that were never redesigned.

    python -m tests.benchmarks.healing.steady [--seeds N] [--first SEED] [--scrapling PYTHON]

Items sell out, sales start and end, optional fields come and go, and strips of related items appear. Most
shops are read in one run a day, and a third a page at a time, where no sibling page can help.
"""

import argparse
import random
from collections import Counter

from tests.benchmarks.healing.peer import scrapling_values
from tests.benchmarks.healing.redesigns import MONEY, phrase
from tests.benchmarks.healing.runs import Home

PRODUCTS = 8
STAND_INS = [
    "",
    '<p class="gone">Sold out</p>',
    '<p class="gone">Sold out</p><span class="used-price">{low}</span> used',
    '<div class="notify"><b>Unavailable</b> Last seen at <span class="last">{price}</span></div>',
    '<div class="instead">Try <a href="/p/0">{other}</a> <span class="cost">{other_price}</span></div>',
    '<p class="gone">Out of stock</p><div class="sellers">Others from <span class="from">{low}</span></div>',
]


class Shop:
    def __init__(self, seed):
        self.seed, chance = seed, random.Random(seed)
        self.money, self.stand_in = chance.choice(MONEY), chance.choice(STAND_INS)
        self.was = chance.choice(['<del class="was">{}</del>', '<span class="was">{}</span>'])
        self.was_class = chance.choice(["was", "list-price", "rrp", "before"])
        self.button, self.member, self.strip, self.state, self.keeps_box = (
            chance.random() < 0.5 for _ in range(5)
        )
        self.is_listing, self.is_alone = chance.random() < 0.3, chance.random() < 1 / 3
        self.sales = [chance.choice([0, 0.5, 1]) for _ in range(3)]
        self.sold = [0, chance.choice([0.3, 1]), chance.choice([0, 0.3])]
        fields = {"title": ".title", "price": ".buy .price", "was": f".{self.was_class}", "brand": ".brand"}
        self.fields = dict(chance.sample(sorted(fields.items()), chance.randint(1, 4)))
        self.rule = {"fields": self.fields} | ({"item": ".product"} if self.is_listing else {})

    def product(self, number, day):
        fixed, daily = random.Random(f"{self.seed} {number}"), random.Random(f"{self.seed} {number} {day}")
        full, is_sold = fixed.uniform(20, 400), daily.random() < self.sold[day]
        is_reduced = not is_sold and daily.random() < self.sales[day]
        return {
            "title": phrase(fixed, 2, 3).title(),
            "brand": phrase(fixed, 1, 1).title() if daily.random() < (0.7 if day else 1) else None,
            "price": None if is_sold else self.money.format(full * (0.8 if is_reduced else 1)),
            "was": self.money.format(full) if is_reduced else None,
            "full": full,
        }

    def card(self, number, day):
        item, other = self.product(number, day), self.product(number + 1, 0)
        low, tag = self.money.format(item["full"] * 0.7), "h3" if self.is_listing else "h1"
        if item["price"]:
            buy = f'<span class="price">{item["price"]}</span>'
            if item["was"]:
                buy += self.was.replace("was", self.was_class).format(item["was"])
            elif self.member and day:
                buy += f'<span class="member">{low}</span>'
            buy = f'<div class="buy">{buy}{"<button>Add to cart</button>" * self.button}</div>'
        else:
            price = self.money.format(item["full"])
            buy = self.stand_in.format(low=low, price=price, other=other["title"], other_price=other["price"])
            buy = f'<div class="buy">{buy}</div>' if self.keeps_box else buy
        brand = (
            f'<p class="brand">{item["brand"]}</p>'
            if item["brand"]
            else '<p class="note">Unbranded stock</p>' * self.state
        )
        state = " out" * (self.state and not item["price"])
        return f'<div class="product{state}"><{tag} class="title">{item["title"]}</{tag}>{brand}{buy}</div>'

    def page(self, numbers, day):
        others = (
            self.product(number, 0) for number in range(numbers[-1] + 1, numbers[-1] + 1 + self.seed % 4)
        )
        tiles = "".join(
            f'<li><a href="/p/0">{each["title"]}</a> <i class="price">{each["price"]}</i>' for each in others
        )
        strip = f"<section><h2>Goes well with</h2><ul>{tiles}</ul></section>" * (self.strip or day > 0)
        cards = "".join(self.card(number, day) for number in numbers)
        menu = '<title>Shop</title><nav><a href="/">Home</a></nav>'
        return f"{menu}<main>{cards}{strip}</main><footer>Imprint</footer>"

    def pages(self, day):
        """Half of a later day's products are new."""
        numbers = list(range(4 * bool(day), 4 * bool(day) + PRODUCTS))
        groups = [numbers[:4], numbers[4:]] if self.is_listing else [[number] for number in numbers]
        return [(self.page(group, day), [self.product(n, day) for n in group]) for group in groups]


def ours(shop):
    """Each value's truth, what was read, and whether it was marked as healed."""
    with Home() as home:
        home.run(shop.rule, *(html for html, _ in shop.pages(0)))
        for day in (1, 2):
            pages, truths = zip(*shop.pages(day), strict=True)
            found = (
                [home.run(shop.rule, each)[0] for each in pages]
                if shop.is_alone
                else home.run(shop.rule, *pages)
            )
            for rows, items in zip(found, truths, strict=True):
                waiting = list(rows)
                for item in items:
                    has_row = waiting and (not shop.is_listing or any(item[name] for name in shop.fields))
                    row = waiting.pop(0) if has_row else {}
                    yield from (
                        (item[name], row.get(name), name in row.get("_healed", ())) for name in shop.fields
                    )
                yield from ((None, row, "_healed" in row) for row in waiting)


def scrapling(shop, python):
    """It adapts a selector for a whole page, so it is given only the shops' detail pages."""
    if shop.is_listing:
        return
    before, later = [html for html, _ in shop.pages(0)], shop.pages(1) + shop.pages(2)
    jobs = [(before, [html for html, _ in later], {"selector": css}) for css in shop.fields.values()]
    for name, values in zip(shop.fields, scrapling_values(python, jobs), strict=True):
        yield from ((items[0][name], value, False) for (_, items), value in zip(later, values, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=280)
    parser.add_argument("--first", type=int, default=5000)
    parser.add_argument("--scrapling", metavar="PYTHON", help="score Scrapling, with this interpreter")
    options = parser.parse_args()
    counts = Counter()
    for shop in map(Shop, range(options.first, options.first + options.seeds)):
        faults = []
        for truth, value, is_healed in (
            scrapling(shop, options.scrapling) if options.scrapling else ours(shop)
        ):
            counts.update(values=1, absent=truth is None, wrong=value != truth, healed=is_healed)
            faults += [(truth, value)] * (value != truth or is_healed)
        if faults and not options.scrapling:
            print(f"shop {shop.seed}: {len(faults)} faults, such as {faults[0][1]!r} for {faults[0][0]!r}")
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
