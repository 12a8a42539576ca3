"""URL CONCURRENCY: Scrapling's own CrawlSpider, which follows the site's links and stores nothing."""

import logging
import re
import sys

from scrapling.spiders import CrawlRule, CrawlSpider, LinkExtractor

url, concurrency = sys.argv[1], int(sys.argv[2])


class Site(CrawlSpider):
    name = "site"
    start_urls = [url]
    concurrent_requests = concurrency
    logging_level = logging.WARNING
    robots_txt_obey = True

    def rules(self):
        return [CrawlRule(LinkExtractor(allow=f"^{re.escape(url)}"))]


Site().start()
