import pytest
import turbohtml
import yaml

from flowstone.events.errors import InputError
from flowstone.extract.engine import extract
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.similar import find_similar
from flowstone.extract.source import source_of
from flowstone.extract.suggest import suggest

URL = "https://shop.example/all/"
NAMES = ["Anvil", "Brass bell", "Copper pot", "Drum", "Easel", "Flute"]
MENU = "<nav><ul><li><a href=/>Home</a><li><a href=/b>Brass bell</a></ul></nav>"


def each(template, start=0, stop=6):
    return "".join(
        template.format(name=NAMES[i], n=i + 1, stripe=("odd", "even featured")[i % 2])
        for i in range(start, stop)
    )


CARD = (
    '<div class="card {stripe}"><img src="/{n}.png"><h3><a href="p{n}">{name}</a></h3>'
    '<span class="price">1.20{n},50 €</span><time datetime="2024-03-0{n}">March</time>'
    '<p><a class="tag" href="/t">t{n}</a><a class="tag" href="/u">new</a></p>'
    '<p class="stock">Only {n} left</p><button>Buy</button></div>'
)
UTILITY = '<div class="flex p-4 css-1x{n}k9z"><b class="text-lg">{name}</b><i>No. {n}</i></div>'
LISTINGS = {
    "cards with a sidebar of the same": f"{MENU}<main>{each(CARD)}</main>"
    f"<aside>{each(CARD, 0, 2)}</aside><a rel=next href=?p=2>More</a>",
    "rows of a grid": "".join(f"<div class=row>{each(CARD, i, i + 2)}</div>" for i in (0, 2, 4)),
    "a lead item apart": f"<div class=lead>{each(CARD, 0, 1)}</div>"
    f"<section><div>{each(CARD, 1)}</div></section>",
    "classless table": "<table><tr><th>Product<th>In stock"
    + each("<tr><td>{name}<td>{n}")
    + "<tr><td colspan=2>Six in all</table>",
    "classless list": MENU + f"<ul>{each('<li><a href=p{n}>{name}</a>')}</ul>",
    "definition list": f"<dl>{each('<dt>{name}<dd>Aisle {n}')}</dl>",
    "utility classes": f'<div><div class="flex p-4"><h2>Stock</h2></div>{each(UTILITY)}</div>',
    "two rows an item": "<table>"
    + each("<tr class=thing><td><a href=p{n}>{name}</a><tr><td class=score>{n} points")
    + "</table>",
}
CARDS = LISTINGS["cards with a sidebar of the same"]


def page_of(html):
    return source_of(html.encode(), URL, "text/html", "utf-8", 0)


def rule_of(text):
    return parse_rule(text, "draft.yaml", True)


def draft(html, examples, hints=()):
    return suggest(page_of(html), examples, "shop", hints)


def rows_of(text, html):
    rows = extract(rule_of(text), page_of(html)).rows
    return [{k: v for k, v in row.data.items() if not k.startswith("_")} for row in rows]


def drafted(html, **examples):
    return rows_of(draft(html, list(examples.items())), html)


@pytest.mark.parametrize("layout", LISTINGS)
@pytest.mark.parametrize("example", [NAMES[0], NAMES[1], NAMES[-1].upper()])
def test_draft_extracts_every_item_and_no_decoy(layout, example):
    assert [row["value"] for row in drafted(LISTINGS[layout], value=example)] == NAMES


def test_evident_fields_are_named_and_typed():
    text = draft(CARDS, [(None, "Anvil")])
    row = rows_of(text, CARDS)[1]
    assert str(row.pop("date")) == "2024-03-02"
    assert row == {
        "title": "Brass bell",
        "link": URL + "p2",
        "image": "https://shop.example/2.png",
        "price": 1202.5,
        "tags": ["t2", "new"],
        "stock": "Only 2 left",
    }
    rule = yaml.safe_load(text)
    assert (rule["key"], rule["follow"]) == (["link"], ['a[rel="next"]'])


@pytest.mark.parametrize(
    ("layout", "examples", "last"),
    [
        ("classless table", {"a": "Drum"}, {"a": "Flute", "in_stock": 6}),
        ("definition list", {"a": "Aisle 2"}, {"a": "Aisle 6", "term": "Flute"}),
        ("classless list", {"a": URL + "p2"}, {"a": URL + "p6", "title": "Flute"}),
        ("utility classes", {"a": "Drum", "b": "4"}, {"a": "Flute", "b": 6}),
        (
            "two rows an item",
            {"a": "Drum", "b": "4 points"},
            {"a": "Flute", "b": "6 points", "link": URL + "p6"},
        ),
    ],
)
def test_examples_may_be_cells_addresses_parts_or_siblings(layout, examples, last):
    assert drafted(LISTINGS[layout], **examples)[-1] == last


def test_page_without_repetition_gives_one_row():
    html = "<h1>Anvil</h1><table><tr><th>Mass<td>9 kg<tr><th>Price<td>$1,200.50</table>"
    assert drafted(html, title="Anvil", price="$1,200.50") == [{"title": "Anvil", "price": 1200.5}]


def test_page_text_stays_text_in_the_rule():
    html = "<table><tr><th>A<th>no: {x} #'\"" + each("<tr><td>{name}<td>!!x: [{n}] *y") + "</table>"
    assert drafted(html, no="Drum")[0] == {"no": "Anvil", "no_x": "!!x: [1] *y"}


def test_hint_is_kept_only_where_it_yields_the_example():
    fits = rule_of("item: main .card\nfields: {product: {selector: h3}, gone: {selector: q}}")
    other = rule_of("item: .card\nfields: {wrong: {selector: .price}}")
    rule = yaml.safe_load(draft(CARDS, [(None, "Drum")], [other, fits]))
    assert rule["item"] == "main .card"
    assert rule["fields"]["product"]["selector"] == "h3"
    assert not {"wrong", "gone"} & set(rule["fields"])


def test_absent_example_names_the_nearest_text():
    with pytest.raises(InputError, match="nearest text is 'Copper pot'"):
        draft(CARDS, [(None, "Coper pott")])


def test_similar_cells_are_those_of_the_same_column():
    cell = turbohtml.parse(LISTINGS["classless table"]).select_one("td")
    assert [other.text for other in find_similar(cell)] == NAMES[1:]


def test_hint_keeps_the_decimal_mark_of_its_rule():
    hint = rule_of("item: li\ndecimal: ','\nfields: {name: b, price: {selector: i, type: float}}")
    html = each("<li><b>{name}</b><i>{n}.299</i>")
    assert rows_of(draft(html, [(None, "Drum")], [hint]), html)[0] == {"name": "Anvil", "price": 1299}


def facts(name, rows, price="$12.50"):
    listed = "".join(f"<dt>{label}</dt><dd>{value}</dd>" for label, value in rows.items())
    data = f'{{"@type": "Product", "offers": {{"price": "{price[1:]}"}}}}'
    html = f"""<script type="application/ld+json">{data}</script><nav><a href=/>{name}</a></nav>
        <h1>{name}</h1><dl>{listed}</dl><i>{price}</i><p><b>Seller:</b> {name} Ltd<br>Open daily</p>"""
    return source_of(html.encode(), "https://shop.test/p/1", "text/html", "utf-8", 0)


def test_detail_page_is_drafted_by_labels_and_data_so_that_other_rows_do_not_shift_it():
    page = facts("Bell", {"Colour": "Gold", "Weight": "2 kg", "Origin": "Peru"})
    examples = [("title", "Bell"), (None, "Peru"), (None, "2 kg"), ("price", "12.50"), (None, "Bell Ltd")]
    rule = parse_rule(suggest(page, examples, "shop"), "shop", True)
    [row] = extract(rule, facts("Horn", {"Origin": "Chad"}, "$8.25")).rows
    assert row.data == {
        "title": "Horn",
        "origin": "Chad",
        "weight": None,
        "price": 8.25,
        "seller": "Horn Ltd",
    }


def test_draft_that_fails_on_a_sibling_gives_way_to_one_that_holds():
    def page(name, promoted):
        html = f"<p id=promoted>{promoted}</p><div><div><span>{name}</span></div></div>"
        return source_of(html.encode(), "https://shop.test/p/1", "text/html", "utf-8", 0)

    siblings = [page("Horn", "Bell"), page("Drum", "Bell")]
    rule = parse_rule(
        suggest(page("Bell", "Bell"), [("name", "Bell")], "s", siblings=lambda: siblings), "s", True
    )
    assert extract(rule, page("Harp", "Bell")).rows[0].data == {"name": "Harp"}
