match: /sale
actions: [{click: button.more, repeat: true}]
item: .card
key: [name]
fields:
  name: a
  price: {selector: b, type: float}
expect: {min_rows: 10}
