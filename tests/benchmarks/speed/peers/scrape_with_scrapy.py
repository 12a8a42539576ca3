"""URL CONCURRENCY: Scrapy, which writes five fields of each page to rows.jsonl."""

import re
import sys

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

url, concurrency = sys.argv[1], int(sys.argv[2])


class Site(CrawlSpider):
    name = "site"
    start_urls = [url]
    rules = [Rule(LinkExtractor(allow=f"^{re.escape(url)}"), "row", follow=True)]

    def row(self, page):
        yield {
            "title": page.css("h1::text").get(),
            "lead": page.css("main p::text").get(),
            "home": page.css("nav a::text").get(),
            "related": page.css("footer a::text").getall(),
            "link": page.urljoin(page.css("footer a::attr(href)").get()),
        }


process = AsyncCrawlerProcess(
    {
        "CONCURRENT_REQUESTS": concurrency,
        "CONCURRENT_REQUESTS_PER_DOMAIN": concurrency,
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {"rows.jsonl": {"format": "jsonlines"}},
        "LOG_LEVEL": "WARNING",
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Site)
process.start()
