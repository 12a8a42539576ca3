"""Crawls a site and prints its pages: python crawl_and_read.py URL"""

import sys

from flowstone.client import Client
from flowstone.events.facts import Page

with Client() as client:
    crawl_id = client.publish(sys.argv[1], max_pages=50, no_archive=True)
    print(client.wait(crawl_id, timeout=600).state)
    for event in client.events("pages", crawl_id=crawl_id):
        if isinstance(event, Page):
            print(event.url, repr(event.title))
