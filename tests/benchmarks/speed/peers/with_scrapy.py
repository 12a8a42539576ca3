"""URL CONCURRENCY: Scrapy's own CrawlSpider, which follows the site's links and stores nothing."""

import re
import sys

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

url, concurrency = sys.argv[1], int(sys.argv[2])


class Site(CrawlSpider):
    name = "site"
    start_urls = [url]
    rules = [Rule(LinkExtractor(allow=f"^{re.escape(url)}"))]


process = AsyncCrawlerProcess(
    {
        "CONCURRENT_REQUESTS": concurrency,
        "CONCURRENT_REQUESTS_PER_DOMAIN": concurrency,
        "DOWNLOAD_DELAY": 0,
        "LOG_LEVEL": "WARNING",
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Site)
process.start()
