name: articles
fields:
  title: h1
  lead: main p
  home: nav a
  related: {selector: footer a, many: true}
  link: {selector: footer a, attr: href, url_join: true}
