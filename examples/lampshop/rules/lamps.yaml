match: /api/search
request: {method: POST, json: {q: lamps}}
next: {json: page.cursor, into: json.cursor}
item: {json: "hits[*]"}
key: [id]
fields:
  id: {json: id, type: int}
  name: {json: name, required: true}
  shop: {value: north}
detail:
  link: {json: url}
  fields:
    sku: {jsonld: Product.sku}
    price: {any: [{jsonld: Product.offers.price}, {selector: .price}], type: float}
    stock: {selector: .stock, type: int}
expect: {min_rows: 20, filled: {price: 0.9}}
