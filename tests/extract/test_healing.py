import json
import subprocess

import msgspec
import pytest
from tests.support.healing import ORIGIN, heal, learned, rule_of, source
from tests.support.shop import LISTING_RULE, PRODUCT_RULE, REDESIGNS, REMOVED, TABLE_RULE, Shop

from flowstone.extract.engine import follow_links
from flowstone.extract.healing import FingerprintStore, Healer, repaired
from flowstone.storage.files import Storage

LISTING, PRODUCT, OLD = rule_of(LISTING_RULE), rule_of(PRODUCT_RULE), Shop()


def listings(shop):
    return {shop.path(number): shop.listing(number) for number in (1, 2, 3)}


@pytest.fixture(scope="module")
def marks():
    return learned(LISTING, listings(OLD))


@pytest.fixture(scope="module")
def product_marks():
    return learned(PRODUCT, {p.link: OLD.detail(p) for p in OLD.products})


@pytest.mark.parametrize("design", REDESIGNS)
@pytest.mark.parametrize(
    ("old", "text"), [("classic", LISTING_RULE), ("table", TABLE_RULE)], ids=["cards", "table"]
)
def test_listing_heals_on_seen_and_unseen_pages_and_reports_the_removed_field(old, text, design):
    rule, shop = rule_of(text), Shop(design, pages=7)
    marks = learned(rule, listings(Shop(old)))
    for number in (1, 7):
        rows, healer = heal(rule, marks, shop.path(number), shop.listing(number))
        assert rows == shop.listing_rows(ORIGIN, number)
        assert healer.lost == [REMOVED]


@pytest.mark.parametrize("design", REDESIGNS)
def test_product_pages_heal_with_their_nested_fields(product_marks, design):
    shop = Shop(design)
    for product, row in list(zip(shop.products, shop.product_rows(), strict=True))[::3]:
        assert heal(PRODUCT, product_marks, product.link, shop.detail(product))[0] == [row]


@pytest.mark.parametrize("design", REDESIGNS)
def test_follow_finds_products_and_next_but_no_next_on_the_last_page(marks, design):
    shop = Shop(design)
    for number, onward in [(2, [ORIGIN + shop.path(3)]), (3, [])]:
        found = follow_links(LISTING, source(shop.path(number), shop.listing(number)), Healer(marks))
        assert found == onward + [ORIGIN + p.link for p in shop.pages[number - 1]]


@pytest.mark.parametrize("design", ["classic", *REDESIGNS])
def test_no_rule_heals_onto_a_page_of_another_kind(marks, product_marks, design):
    routes, link = Shop(design).routes(), OLD.products[0].link
    for rule, its_marks, other in [(LISTING, marks, link), (PRODUCT, product_marks, "/shop/")]:
        for path in (other, "/shop/about", "/shop/search"):
            rows, healer = heal(rule, its_marks, path, routes[path])
            assert (rows, healer.repairs) == ([], {})


def test_list_is_told_from_its_wrapper_where_most_rows_have_one_member(marks):
    shop = Shop("cards")
    rows, _ = heal(LISTING, marks, shop.path(3), shop.listing(3))
    assert rows == shop.listing_rows(ORIGIN, 3)


def test_unchanged_design_is_left_alone(marks):
    shop = Shop(pages=6)
    rows, healer = heal(LISTING, marks, shop.path(6), shop.listing(6))
    assert (rows, healer.repairs, healer.lost) == (shop.listing_rows(ORIGIN, 6), {}, [])


def test_optional_field_is_not_healed_where_it_is_absent():
    rule = rule_of({"fields": {"title": "h1", "offer": ".offer"}})
    pages = {f"/p/{n}": f"<h1>Pot {n}</h1>" + f"<b class=offer>${n}.50</b>" * (n % 2) for n in range(5, 10)}
    rows, healer = heal(rule, learned(rule, pages), "/p/1", "<h1>Pot 1</h1><b class=offer-fee>$6.50</b>")
    assert (rows, healer.repairs, healer.lost) == ([{"title": "Pot 1", "offer": None}], {}, [])


def test_selector_that_now_hits_the_former_price_gives_null_and_no_repair(marks):
    html = OLD.listing(1).replace(
        '<span class="price">', '<del><span class="price">$99.00</span></del><span class=now>'
    )
    rows, healer = heal(LISTING, marks, "/shop/", html)
    assert (rows, healer.repairs) == ([row | {"price": None} for row in OLD.listing_rows(ORIGIN, 1)], {})


def test_swapped_table_columns_are_told_by_their_headers():
    def table(order):
        rows = [
            {"Name": name, "Price": f"${n + 9}.00", "Fee": f"${n + 8}.50"} for n, name in enumerate("ABCDE")
        ]
        body = "".join("<tr>" + "".join(f"<td>{row[name]}" for name in order) for row in rows)
        return "<table><tr>" + "".join(f"<th>{name}" for name in order) + body

    rule = rule_of({"item": "tr", "fields": {"name": "td:nth-child(1)", "price": "td:nth-child(2)"}})
    marks = learned(rule, {"/": table(["Name", "Price", "Fee"])})
    assert heal(rule, marks, "/", table(["Name", "Fee", "Price"]))[0][0] == {"name": "A", "price": "$9.00"}
    rows, healer = heal(rule, marks, "/", table(["Name", "Fee"]))
    assert (rows[0], healer.lost) == ({"name": "A", "price": None}, ["price"])


def test_healed_run_leaves_the_marks_as_they_were(marks):
    assert learned(LISTING, listings(Shop("cards")), marks) == marks


def test_editing_one_selector_voids_only_its_mark(marks):
    rule, shop = rule_of(LISTING_RULE.replace("img.photo", "img.other")), Shop("cards")
    rows, _ = heal(rule, marks, "/shop/", shop.listing(1))
    assert rows == [row | {"image": None} for row in shop.listing_rows(ORIGIN, 1)]


XPATH_RULE = LISTING_RULE.replace(
    "{selector: img.photo, attr: src}", "\n    xpath: .//img[@class='photo']/@src"
)
SAVED = {
    "yaml": LISTING_RULE,
    "attribute by xpath": XPATH_RULE,
    "bom, crlf, no last newline": "\ufeff" + LISTING_RULE.replace("\n", "\r\n").rstrip(),
    "json with tabs": json.dumps(LISTING.data, indent="\t"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_patched_rule_reads_another_page_with_no_healing(tmp_path, saved):
    text, shop, file = SAVED[saved], Shop("utility"), tmp_path / "rule.yaml"
    rule = rule_of(text.lstrip("\ufeff").expandtabs())
    _, healer = heal(rule, learned(rule, listings(OLD)), "/shop/", shop.listing(1))
    follow_links(rule, source("/shop/", shop.listing(1)), healer)
    file.write_bytes(text.encode())
    diff = repaired(text, file.name, healer.repairs)
    subprocess.run(["patch", "--binary", "-p0"], input=diff.encode(), cwd=tmp_path, check=True)
    patched = rule_of(file.read_text("utf-8-sig").expandtabs())
    assert heal(patched, None, shop.path(2), shop.listing(2))[0] == shop.listing_rows(ORIGIN, 2)
    assert follow_links(patched, source(shop.path(2), shop.listing(2)))[0] == ORIGIN + shop.path(3)


def test_field_named_item_is_not_taken_for_the_item_selector():
    def page(row, name):
        pots = enumerate(["Red", "Blue", "Green", "Tall", "Wide", "Flat"], 3)
        return "".join(f"<li class={row}><b class={name}>{pot} pot</b><i>${n}.50</i>" for n, pot in pots)

    text = "item: li.row\nfields:\n  item: b.name\n  price: i\n"
    rule = rule_of(text)
    marks = learned(rule, {"/": page("row", "name")})
    for names, change in [(("row", "label"), '+  item: "b.label"'), (("tile", "name"), '+item: "li.tile"')]:
        rows, healer = heal(rule, marks, "/", page(*names))
        assert (len(rows), rows[0]) == (6, {"item": "Red pot", "price": "$3.50"})
        assert [line for line in repaired(text, "r", healer.repairs).split("\n")[2:] if line[:1] == "+"] == [
            change
        ]


def test_store_keeps_marks_by_site_and_rule_and_ignores_damage(tmp_path, marks):
    store = FingerprintStore(Storage(str(tmp_path)), "marks")
    store.put("shop.test", "../listing", marks)
    assert (store.get("shop.test", "../listing"), store.get("other.test", "../listing")) == (marks, None)
    next((tmp_path / "marks").iterdir()).write_text("{")
    assert store.get("shop.test", "../listing") is None


def test_marks_are_bounded_for_long_pages():
    assert len(msgspec.json.encode(learned(LISTING, listings(Shop(per_page=2000))))) < 400_000
