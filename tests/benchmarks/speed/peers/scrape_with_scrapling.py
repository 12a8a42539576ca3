"""URL CONCURRENCY: Scrapling, which writes five fields of each page to rows.jsonl."""

import logging
import re
import sys

from scrapling.spiders import LinkExtractor, Spider

url, concurrency = sys.argv[1], int(sys.argv[2])
links = LinkExtractor(allow=f"^{re.escape(url)}")


class Site(Spider):
    name = "site"
    start_urls = [url]
    concurrent_requests = concurrency
    logging_level = logging.WARNING
    robots_txt_obey = True

    async def parse(self, page):
        yield {
            "title": page.css("h1::text").get(),
            "lead": page.css("main p::text").get(),
            "home": page.css("nav a::text").get(),
            "related": page.css("footer a::text").getall(),
            "link": page.urljoin(page.css("footer a::attr(href)").get()),
        }
        for link in links.extract(page):
            yield page.follow(link)


Site().start().items.to_jsonl("rows.jsonl")
