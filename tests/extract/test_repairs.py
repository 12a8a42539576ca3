"""Healing as `rules run` does it: for a cause, once for a template, and under the user's control."""

from dataclasses import replace

import pytest
import yaml
from tests.benchmarks.healing import steady
from tests.benchmarks.healing.runs import Home

from flowstone.client.rules import accept_repairs, run_rules
from flowstone.events.errors import FlowstoneError
from flowstone.settings import Settings

NAMES = ["Oak desk", "Brass lamp", "Wool rug", "Linen sofa", "Pine shelf", "Steel stool"]
PRICES = [58.0, 355.0, 129.5, 240.0, 75.99, 27.0]
RULE = "name: shop\nfields:\n  title: h1\n  price: {selector: .buy .price, type: float}  # gross\n"


def product(number, names=("product", "buy", "price"), buy=None):
    box, inner, price = names
    buy = f"<b class={price}>${PRICES[number]:.2f}</b>" if buy is None else buy
    return f"""<nav><a href=/>Home</a></nav><main><div class={box}><h1>{NAMES[number]}</h1>
        <div class={inner}>{buy}</div><p>Free returns</p><dl><dt>Code</dt><dd>S{number}</dd></dl></div>
        <section><h2>Goes well with</h2>
        <a href=/x>Cork board</a> <b class={price}>$99.00</b></section></main>"""


BEFORE = [product(number) for number in range(6)]
NEW = ("x1", "x2", "x3")
AFTER = [product(0, NEW, "<i class=x4>Sold out</i>"), *(product(number, NEW) for number in range(1, 6))]


class Desk:
    def __init__(self, folder):
        self.folder, self.rule, self.runs = folder, folder / "shop.yaml", 0
        self.settings = replace(Settings.load(), home=folder, storage=str(folder))
        self.rule.write_text(RULE)

    def run(self, *pages, **options):
        self.runs += 1
        files = [self.folder / f"{self.runs}-{number}.html" for number in range(len(pages))]
        for file, page in zip(files, pages, strict=True):
            file.write_text(page)
        self.done = run_rules(self.settings, self.rule, *files, **options)
        return [(row["price"], row.get("_healed")) for row in self.done.rows]


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.run(*BEFORE)
    return desk


@pytest.mark.parametrize("seed", range(12))
def test_shop_that_was_not_redesigned_has_nothing_wrong_and_nothing_healed(seed):
    found = list(steady.ours(steady.Shop(seed)))
    assert [(value, is_healed) for _, value, is_healed in found] == [(truth, False) for truth, _, _ in found]


@pytest.mark.parametrize(
    "buy",
    ["", "<i>Sold out</i> <b class=used>$21.00</b>", "Try <a href=/y>Tin tray</a> <b class=cost>$355.00</b>"],
)
def test_price_that_is_sold_out_is_null_even_on_a_page_alone(desk, buy):
    assert desk.run(product(1, buy=buy)) == [(None, None)]


def test_one_repair_serves_the_template_and_finds_nothing_where_there_is_nothing(desk):
    expected = [(None, None), *((price, ["price"]) for price in PRICES[1:])]
    assert desk.run(*AFTER) == expected
    assert desk.run(*reversed(AFTER)) == expected[::-1]
    assert [row["title"] for row in desk.done.rows] == NAMES[::-1]


def test_class_that_was_only_renamed_is_healed(desk):
    assert desk.run(product(1, buy="<b class=amount>$349.00</b>")) == [(349.0, ["price"])]


def test_field_or_run_that_is_not_to_be_healed_is_not(desk):
    assert desk.run(AFTER[1], heal=False) == [(None, None)]
    assert (desk.run(AFTER[1], suggest_repairs=True), list(desk.done.repairs["shop"])) == (
        [(None, None)],
        ["price"],
    )
    desk.rule.write_text(RULE.replace("type: float", "type: float, heal: false"))
    assert (desk.run(AFTER[1]), desk.done.repairs) == ([(None, None)], {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_accepted_repair_is_written_once_and_the_file_keeps_its_form(desk, encoding):
    desk.rule.write_bytes(RULE.replace("\n", "\r\n").encode(encoding))
    desk.run(*AFTER)
    accept_repairs(desk.settings, desk.rule)
    assert desk.rule.read_bytes().decode(encoding).endswith("type: float}  # gross\r\n")
    assert desk.run(*AFTER, heal=False) == [(None, None), *((price, None) for price in PRICES[1:])]
    with pytest.raises(FlowstoneError, match="No repair is on offer"):
        accept_repairs(desk.settings, desk.rule)


def test_counted_selector_follows_a_menu_entry_but_not_yesterdays_top_story():
    def page(entries, stories):
        menu = "".join(f"<li><a href=/{each}>{each}</a>" for each in entries)
        feed = "".join(
            f"<li><h2>{each} is the subject of a long headline</h2><p>By someone" for each in stories
        )
        return f"<ul class=menu>{menu}</ul><ol>{feed}</ol>"

    rule = yaml.safe_load("fields: {entry: '.menu li:nth-of-type(2)', top: 'ol li:nth-of-type(1) h2'}")
    with Home() as home:
        home.run(rule, page(["Home", "Jobs", "Help", "About"], NAMES[1:]))
        [[row]] = home.run(rule, page(["Home", "Shop", "Jobs", "Help", "About"], NAMES))
    assert (row["entry"], row["top"][:8], row["_healed"]) == ("Jobs", "Oak desk", ["entry"])
