"""A shop in an old design and in several redesigns, with the rows that its rules should give.

    old, new = Shop("classic"), Shop("hashed")
    with Site(old.routes()) as site:     # start at "/shop/"; rules in RULES, by file name
        site.routes.update(new.routes())
        new.listing_rows(site.url("")), new.product_rows(site.url(""))

In a redesign prices differ, products have come and gone, and `stock` is removed from the listing (REMOVED).
"""

import random
from dataclasses import dataclass

LISTING_RULE = """\
name: listing
match: "*/shop/*"
item: div.product   # one row for each product
key: [link]
follow: [a.next, h3 a]
fields:
  title: {selector: h3, attr: text}
  link: {selector: h3 a, attr: href, url_join: true}
  image: {selector: img.photo, attr: src}
  price:
    selector: span.price
    transforms: [{strip: "$"}, {type: float}]
  stock: {selector: .stock, regex: "(\\\\d+)", type: int}
  maker: {xpath: ".//span[@class='maker']"}
  tags: {selector: .tag, many: true}
"""
TABLE_RULE = LISTING_RULE.replace("div.product", "tr.product").replace("h3", "td.name")
PRODUCT_RULE = """\
name: product
match: "*/product/*"
key: [sku]
fields:
  title: {selector: h1.title}
  price: {selector: "#buy .price", strip: "$", type: float}
  sku: {selector: .sku}
  weight: {xpath: "//dt[.='Weight']/following-sibling::dd[1]", regex: "(\\\\d+) g", type: int}
  description: {selector: p.description}
  sizes:
    selector: li.size
    many: true
    fields:
      name: {selector: b}
      left: {selector: .left, regex: "(\\\\d+)", type: int}
"""
RULES = {"listing.yaml": LISTING_RULE, "product.yaml": PRODUCT_RULE}
OLD_DESIGNS = ("classic", "table")  # "table" is read with TABLE_RULE
REDESIGNS = ("cards", "hashed", "utility", "grid")
REMOVED = "stock"

_KINDS = [
    "Kettle",
    "Lantern",
    "Blanket",
    "Satchel",
    "Teapot",
    "Compass",
    "Stool",
    "Apron",
    "Trowel",
    "Hammock",
    "Skillet",
    "Easel",
]
_STYLES = [
    "Copper",
    "Alpine",
    "Woven",
    "Harbour",
    "Folding",
    "Enamel",
    "Rustic",
    "Pocket",
    "Walnut",
    "Linen",
    "Granite",
]
_MAKERS = ["Holt & Daughters", "Brightwater", "Okafor Works", "Nordvik", "Maison Perrin"]
_TAGS = ["kitchen", "outdoor", "gift", "handmade", "recycled", "garden"]


@dataclass
class Product:
    number: int
    title: str
    price: float
    stock: int
    maker: str
    tags: list
    sku: str
    weight: int
    description: str
    sizes: list
    rating: float
    was: float | None

    @property
    def link(self):
        return f"/product/{self.title.lower().replace(' ', '-')}-{self.number}"

    @property
    def image(self):
        return f"/photos/{self.number}.jpg"


def product(number, later):
    fixed, moving = random.Random(number), random.Random(f"{number} {later}")
    title = f"{_STYLES[number % len(_STYLES)]} {_KINDS[number % len(_KINDS)]}"
    price = round(fixed.uniform(8, 190) * moving.uniform(0.85, 1.2), 2)
    maker = fixed.choice(_MAKERS)
    return Product(
        number,
        title,
        price,
        moving.randint(1, 40),
        maker,
        fixed.sample(_TAGS, fixed.randint(1, 3)),
        f"{fixed.choice('ABCD')}K-{fixed.randint(1000, 9999)}",
        fixed.randint(90, 4000),
        f"The {title.lower()} is made in small batches and lasts {fixed.randint(3, 30)} years of daily use.",
        [(name, moving.randint(1, 9)) for name in ["Small", "Medium", "Large"][: fixed.randint(2, 3)]],
        round(fixed.uniform(2.5, 5), 1),
        round(price * 1.3, 2) if number % 3 else None,
    )


class Shop:
    def __init__(self, design="classic", pages=3, per_page=8):
        self.design, self.per_page, self.later = design, per_page, design in REDESIGNS
        numbers = [n for n in range(1, 2 * pages * per_page) if not (self.later and n % 7 == 0)]
        self.products = [product(n, self.later) for n in numbers[: pages * per_page]]
        self.pages = [self.products[at : at + per_page] for at in range(0, len(self.products), per_page)]

    def routes(self):
        routes = {self.path(number): self.listing(number) for number in range(1, len(self.pages) + 1)}
        routes |= {p.link: self.detail(p) for p in self.products}
        return routes | {"/shop/about": self.about(), "/shop/search": self.no_results()}

    def path(self, number):
        return "/shop/" if number == 1 else f"/shop/page-{number}"

    def listing_rows(self, origin="", page=None):
        return [
            {
                "title": p.title,
                "link": origin + p.link,
                "image": p.image,
                "price": p.price,
                "stock": None if self.later else p.stock,
                "maker": p.maker,
                "tags": p.tags,
            }
            for p in (self.pages[page - 1] if page else self.products)
        ]

    def product_rows(self, origin=""):
        names = ("title", "price", "sku", "weight", "description")
        return [
            {name: getattr(p, name) for name in names}
            | {"sizes": [{"name": name, "left": left} for name, left in p.sizes]}
            for p in self.products
        ]

    def listing(self, number):
        wrapper, card, tag, was = _LISTINGS[self.design]
        cards = "".join(_fill(card, p, tag, was) for p in self.pages[number - 1])
        body = "<h1>All goods</h1>" + wrapper.format(cards) + self._pager(number)
        return self._page(f"All goods, page {number}", self._related(number) + body)

    def detail(self, p):
        layout, size, was = _DETAILS[self.design]
        sizes = "".join(size.format(name=name, left=left) for name, left in p.sizes)
        return self._page(p.title, _fill(layout, p, "", was, sizes=sizes) + self._related(p.number))

    def about(self):
        people = "".join(
            f'<li><img src="/staff/{name}.jpg"><h4><a href="/staff/{name}">{name} Holt</a></h4>'
            f"<p>{job}</p></li>"
            for name, job in [("Ada", "Founder"), ("Ben", "Buyer"), ("Cleo", "Packer"), ("Dev", "Driver")]
        )
        story = "<p>We opened in 1987 with $500.00 and a van, and still pack every parcel ourselves.</p>"
        return self._page("About us", f"<h1>About Us</h1>{story}<ul>{people}</ul>")

    def no_results(self):
        return self._page("Search", "<h1>Search</h1><p>Nothing was found.</p>" + self._related(0))

    def _pager(self, number):
        wrapper, before, after = _PAGERS[self.design]
        links = [f'<a href="{self.path(n)}">{n}</a>' for n in range(1, len(self.pages) + 1) if n != number]
        if number > 1:
            links.insert(0, before.format(self.path(number - 1)))
        if number < len(self.pages):
            links.append(after.format(self.path(number + 1)))
        return wrapper.format(" ".join(links))

    def _related(self, seed):
        if not self.later:
            return ""
        tiles = "".join(
            f'<div class="tile"><a href="{p.link}"><img src="{p.image}" alt="">{p.title}</a>'
            f'<span class="cost">${p.price:.2f}</span></div>'
            for p in random.Random(seed).sample(self.products, 4)
        )
        return f'<section class="strip"><h2>You may also like</h2>{tiles}</section>'

    def _page(self, title, body):
        menu = "".join(f'<li><a href="/shop/{to}">{to.title() or "Shop"}</a></li>' for to in _MENU)
        return (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title} | Holt</title>'
            f"<header><nav><ul>{menu}</ul></nav><span>Basket: <b>$0.00</b></span></header>"
            f"<main>{body}</main><footer><p>Free delivery over <b>$50.00</b></p></footer></html>"
        )


def _fill(template, p, tag, was, **more):
    return template.format(
        p=p,
        maker=p.maker.replace("&", "&amp;"),
        price=f"${p.price:.2f}",
        tags=" ".join(tag.format(name) for name in p.tags),
        was=was.format(f"${p.was:.2f}") if p.was else "",
        reviews=p.number * 7 % 41 + 1,
        **more,
    )


_MENU = ("", "about", "search")
# The list, an item, a tag, a former price.
_LISTINGS = {
    "classic": (
        '<div id="products">{}</div>',
        '<div class="product"><img class="photo" src="{p.image}"><h3><a href="{p.link}">{p.title}</a></h3>'
        '<span class="maker">{maker}</span> <span class="price">{price}</span>'
        '<p class="stock">{p.stock} in stock</p><p>{tags}</p></div>',
        '<span class="tag">{}</span>',
        "",
    ),
    "table": (
        "<table><tr><th></th><th>Name</th><th>Maker</th><th>Price</th><th>Stock</th><th>Tags</th></tr>{}</table>",
        '<tr class="product"><td><img class="photo" src="{p.image}"></td>'
        '<td class="name"><a href="{p.link}">{p.title}</a></td><td><span class="maker">{maker}</span></td>'
        '<td><span class="price">{price}</span></td><td class="stock">{p.stock}</td><td>{tags}</td></tr>',
        '<i class="tag">{}</i>',
        "",
    ),
    "cards": (
        '<ul class="cards">{}</ul>',
        '<li class="card"><article><header><h2 class="card__name">{p.title}</h2>'
        '<small class="card__brand">{maker}</small></header><a class="card__media" href="{p.link}">'
        '<figure><img src="{p.image}" alt=""></figure></a><ul class="chips">{tags}</ul><footer>{was}'
        '<strong class="card__amount">{price}</strong> <span class="card__stars">{p.rating}</span>'
        '<span class="card__reviews">{reviews} reviews</span></footer></article></li>',
        '<li class="chip">{}</li>',
        '<del class="card__old-price">{}</del>',
    ),
    "hashed": (
        '<div class="css-1x9k2">{}</div>',
        '<div class="css-q81zd"><div class="css-7hh2a"><img src="/icons/heart.svg"><img class="css-p0o3m" '
        'src="{p.image}"></div><div class="css-k2j9s"><div class="css-w77ab">'
        '{was}<div class="css-e5r1t">{price}'
        '</div></div><div class="css-z4x8c">{p.rating}</div>'
        '<a class="css-m3n6b" href="{p.link}">{p.title}</a>'
        '<div class="css-u1i0o">{tags}</div><div class="css-g6f5d">{maker}</div>'
        '<a class="css-b2v7n" href="/basket/add/{p.number}">Add to basket</a></div></div>',
        '<div class="css-t9y4u">{}</div>',
        '<div class="css-a8s3d">{}</div>',
    ),
    "utility": (
        '<div class="grid gap-4 md:grid-cols-4">{}</div>',
        '<a class="flex flex-col p-4 hover:shadow" href="{p.link}"><div class="flex gap-1">{tags}</div>'
        '<img class="w-full" src="{p.image}"><p class="text-sm text-gray-500">{maker}</p>'
        '<p class="text-lg font-bold">{p.title}</p>'
        '<div class="flex"><p class="font-bold">{price}</p>{was}</div>'
        '<p class="text-sm">Ships in {reviews} days</p></a>',
        '<span class="text-sm rounded">{}</span>',
        '<p class="text-sm line-through">{}</p>',
    ),
    "grid": (
        "<table><thead><tr><th>Rating</th><th>Price</th><th>Delivery</th><th>Article</th><th>Maker</th>"
        "<th>Tags</th><th></th></tr></thead><tbody>{}</tbody></table>",
        '<tr><td>{p.rating}</td><td>{price}</td><td>$4.{reviews:02}</td><td><a href="{p.link}">{p.title}</a>'
        '</td><td>{maker}</td><td>{tags}</td><td><img src="{p.image}"></td></tr>',
        "<em>{}</em>",
        "",
    ),
}
_OLD_PAGER = ("<p>{}</p>", '<a class="prev" href="{}">Previous</a>', '<a class="next" href="{}">Next</a>')
_PAGERS = dict.fromkeys(OLD_DESIGNS, _OLD_PAGER) | {
    "cards": ("<nav>{}</nav>", '<a rel="prev" href="{}">Back</a>', '<a rel="next" href="{}">Onward</a>'),
    "hashed": ("<div>{}</div>", '<a class="css-l1" href="{}">‹ Previous</a>', '<a href="{}">Next ›</a>'),
    "utility": (
        '<div class="flex">{}</div>',
        '<a class="p-2" aria-label="Previous page" href="{}">←</a>',
        '<a class="p-2" aria-label="Next page" href="{}">→</a>',
    ),
    "grid": ("<div>{}</div>", '<a href="{}">«</a>', '<a href="{}">»</a>'),
}
# The page, a size, a former price.
_OLD_DETAIL = (
    '<h1 class="title">{p.title}</h1><div id="buy"><span class="price">{price}</span></div>'
    '<p class="description">{p.description}</p><dl><dt>Code</dt><dd class="sku">{p.sku}</dd>'
    "<dt>Weight</dt><dd>{p.weight} g</dd><dt>Maker</dt><dd>{maker}</dd></dl><ul>{sizes}</ul>",
    '<li class="size"><b>{name}</b> <span class="left">{left} left</span></li>',
    "",
)
_NEW_DETAIL = (
    '<article><div class="hero"><h1 class="hero__name">{p.title}</h1><span>{p.rating}</span>{was}'
    '<strong class="hero__amount">{price}</strong></div><div class="options">{sizes}</div><table>'
    "<tr><th>Packed</th><td>{reviews}50 g</td></tr><tr><th>Weight</th><td>{p.weight} g</td></tr>"
    "<tr><th>Maker</th><td>{maker}</td></tr><tr><th>Code</th><td>{p.sku}</td></tr></table>"
    '<section class="story">{p.description}</section></article>',
    '<label class="option"><small>{left} left</small> <span>{name}</span></label>',
    "<del>{}</del>",
)
_HASHED_DETAIL = (
    '<div class="css-r4e2w"><div class="css-o9p1a">{p.description}</div><h1 class="css-h5j3k">{p.title}</h1>'
    '<div class="css-c7v2b"><span>Weight:</span> <span>{p.weight} g</span></div>'
    '<div class="css-c7v2b"><span>Code:</span> <span>{p.sku}</span></div>'
    '<div class="css-n8m4q"><div class="css-e5r1t">{price}</div>{was}</div><div>{sizes}</div></div>',
    '<div class="css-y6t1r"><div class="css-i2u8y">{name}</div>'
    '<div class="css-d3f9g">{left} left</div></div>',
    '<s class="css-a8s3d">{}</s>',
)
_DETAILS = dict.fromkeys(OLD_DESIGNS, _OLD_DETAIL) | {
    "cards": _NEW_DETAIL,
    "grid": _NEW_DETAIL,
    "hashed": _HASHED_DETAIL,
    "utility": _HASHED_DETAIL,
}
