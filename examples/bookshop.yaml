name: bookshop
item: div.book
key: [link]
fields:
  title: h3
  link: {selector: a, attr: href, url_join: true}
  price: {selector: .price, type: float}
