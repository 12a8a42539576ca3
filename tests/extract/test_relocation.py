import json
import pickle
import random

import pytest
import turbohtml

from flowstone.extract.relocation import relocate, relocate_in, remember, remember_elements

WORDS = ["amber", "birch", "cedar", "dune", "ember", "fern", "grove", "heath", "iris", "juniper", "kelp"]
CARDS = {
    "plain": '<li class="product"><h3><a href="/p/{slug}">{name}</a></h3><p class="price">£{price}</p>'
    '<p class="stock">{stock} in stock</p></li>',
    "renamed": '<li class="x1"><h3><a href="/p/{slug}">{name}</a></h3><p class="x2">£{price}</p>'
    '<p class="x3">{stock} in stock</p></li>',
    "rebuilt": '<article class="card"><div class="top"><h2><a href="/p/{slug}">{name}</a></h2></div>'
    '<div class="foot"><span class="left">{stock} in stock</span><b class="amount">£{price}</b>'
    "</div></article>",
    "no price": '<li class="product"><h3><a href="/p/{slug}">{name}</a></h3>'
    '<p class="stock">{stock} in stock</p></li>',
    "rebuilt, no price": '<article class="card"><div class="top"><h2><a href="/p/{slug}">{name}</a></h2>'
    '</div><div class="foot"><span class="left">{stock} in stock</span></div></article>',
    "row": "<tr><td>{name}</td><td>£{price}</td><td>{stock} in stock</td></tr>",
    "wider row": "<tr><td>{name}</td><td>{stock} in stock</td><td>new</td><td>£{price}</td></tr>",
    "row, no price": "<tr><td>{name}</td><td>{stock} in stock</td></tr>",
}
DETAILS = {
    "plain": '<div class="item"><h1>{name}</h1><p class="price">£{price}</p>'
    '<p class="stock">{stock} in stock</p>'
    "<dl><dt>Maker</dt><dd>{maker}</dd><dt>Colour</dt><dd>{colour}</dd></dl></div>",
    "rebuilt": '<section class="a"><header><h1 class="b">{name}</h1></header><div class="c"><span class="d">'
    '£{price}</span><span class="e">{stock} in stock</span></div><table>'
    "<tr><th>Maker</th><td>{maker}</td></tr><tr><th>Colour</th><td>{colour}</td></tr></table></section>",
    "shorter": '<div class="item"><h1>{name}</h1><p class="stock">{stock} in stock</p>'
    "<dl><dt>Colour</dt><dd>{colour}</dd></dl></div>",
}


def products(count, seed, prices=0):
    rng, pricing = random.Random(seed), random.Random(f"{seed} {prices}")
    names = [rng.sample(WORDS, 4) for _ in range(count)]
    return [
        {
            "name": f"{a} {b}".title(),
            "slug": f"{a}-{b}",
            "maker": f"{maker}works",
            "colour": f"{colour}ish",
            "price": f"{pricing.uniform(5, 90):.2f}",
            "stock": pricing.randint(1, 40),
        }
        for a, b, maker, colour in names
    ]


def page(content):
    return (
        '<title>Shop</title><nav><a href="/">Home</a><a href="/sale">Sale</a><a href="/help">Help</a></nav>'
        f'<main>{content}</main><footer><p class="note">Free delivery over £50.00</p><p>© Shop</p></footer>'
    )


def listing(design, items):
    tag = "table" if "row" in design else "div" if "rebuilt" in design else "ul"
    return page(f"<h1>Plants</h1><{tag}>{''.join(CARDS[design].format(**item) for item in items)}</{tag}>")


def detail(design, item):
    return page(DETAILS[design].format(**item))


def texts(html, mark):
    return [match.element.text for match in relocate(html, mark)]


@pytest.mark.parametrize("design", ["plain", "renamed", "rebuilt"])
@pytest.mark.parametrize("seed", [1, 2], ids=["same products", "other products"])
@pytest.mark.parametrize(
    ("css", "value"), [(".price", "£{price}"), (".stock", "{stock} in stock"), ("h3 a", "{name}")]
)
def test_every_member_of_a_list_is_found_in_order(design, seed, css, value):
    mark = remember(listing("plain", products(8, 1)), css)
    items = products(11, seed, prices=1)
    assert texts(listing(design, items), mark) == [value.format(**item) for item in items]


@pytest.mark.parametrize("design", ["plain", "renamed", "rebuilt"])
@pytest.mark.parametrize(("before", "after"), [(20, 3), (3, 40)])
def test_a_list_is_found_at_a_very_different_length(design, before, after):
    mark = remember(listing("plain", products(before, 1)), ".price")
    items = products(after, 2)
    assert texts(listing(design, items), mark) == [f"£{item['price']}" for item in items]


@pytest.mark.parametrize("design", ["renamed", "rebuilt"])
@pytest.mark.parametrize("seed", [1, 2])
def test_items_are_found_and_not_their_wrappers(design, seed):
    mark = remember(listing("plain", products(8, 1)), "li.product")
    found = relocate(listing(design, products(11, seed, prices=1)), mark)
    assert [match.element.attr("class") for match in found] == ["x1" if design == "renamed" else "card"] * 11


@pytest.mark.parametrize(
    ("old", "css", "new"),
    [
        ("plain", ".price", "no price"),
        ("plain", ".price", "rebuilt, no price"),
        ("row", "td:nth-child(2)", "row, no price"),
    ],
)
def test_a_removed_field_of_a_list_is_not_replaced_by_its_neighbour(old, css, new):
    mark = remember(listing(old, products(8, 1)), css)
    assert relocate(listing(new, products(8, 1, prices=1)), mark) == []


@pytest.mark.parametrize("design", ["row", "wider row", "rebuilt"])
def test_a_column_is_followed_by_its_content(design):
    mark = remember(listing("row", products(8, 1)), "td:nth-child(2)")
    items = products(9, 1, prices=1)
    assert texts(listing(design, items), mark) == [f"£{item['price']}" for item in items]


@pytest.mark.parametrize("design", ["plain", "rebuilt"])
@pytest.mark.parametrize("seed", [1, 2], ids=["same product", "other product"])
@pytest.mark.parametrize(
    ("css", "value"), [(".price", "£{price}"), ("h1", "{name}"), ("dd:first-of-type", "{maker}")]
)
def test_a_single_field_is_found_though_its_value_changed(design, seed, css, value):
    mark = remember(detail("plain", products(1, 1)[0]), css)
    [item] = products(1, seed, prices=1)
    assert texts(detail(design, item), mark) == [value.format(**item)]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("css", [".price", "dd:first-of-type"])
def test_a_removed_single_field_gives_no_answer(css, seed):
    mark = remember(detail("plain", products(1, 1)[0]), css)
    assert relocate(detail("shorter", products(1, seed, prices=1)[0]), mark) == []


@pytest.mark.parametrize("html", ["", "\0<<<", "<h1>Not found</h1><p>Try the <a href='/'>home page</a>.</p>"])
@pytest.mark.parametrize("css", [".price", "li:first-child .price", "li.product", "h3 a"])
def test_an_unrelated_page_gives_no_answer(html, css):
    assert relocate(html, remember(listing("plain", products(8, 1)), css)) == []


def test_a_stored_mark_gives_selectors_for_just_the_matches():
    mark = remember(listing("plain", products(5, 1)), ".price")
    html = listing("rebuilt", products(5, 1, prices=1))
    assert json.loads(json.dumps(mark)) == pickle.loads(pickle.dumps(mark)) == mark
    document = turbohtml.parse(html)
    matches = relocate(html.encode(), mark)
    assert [document.select(match.css) for match in matches] == [
        [price] for price in document.select(".amount")
    ]
    assert all(0.5 < match.confidence <= 1 for match in matches)


def test_trees_are_left_alone_and_later_edits_are_seen():
    html = detail("plain", products(1, 1)[0])
    document = turbohtml.parse(html)
    [price] = document.select(".price")
    mark = remember_elements(document, [price])
    assert [match.element for match in relocate_in(document, mark)] == [price]
    assert document.html == turbohtml.parse(html).html
    price.extract()
    assert relocate_in(document, mark) == []


def test_a_mark_stops_growing_with_the_page_and_still_finds_the_whole_list():
    small, large = (listing("plain", products(count, 1)) for count in (1000, 3000))
    mark = remember(large, ".price")
    assert len(json.dumps(mark)) < 1.2 * len(json.dumps(remember(small, ".price")))
    assert len(relocate(listing("renamed", products(1000, 1, prices=1)), mark)) == 1000


def test_a_selector_that_matches_nothing_is_an_error():
    with pytest.raises(ValueError, match="matches nothing"):
        remember("<p>text", ".price")


@pytest.mark.parametrize(
    "damage", [{"format": 0}, {"page": "AAAA"}, {"page": None}, {"targets": [999]}, {"targets": "p"}]
)
def test_a_damaged_mark_is_an_error(damage):
    with pytest.raises(ValueError, match="Remember the element again"):
        relocate("<p>text", remember("<p>text", "p") | damage)
