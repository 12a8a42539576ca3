"""Runs Scrapling's adaptive selectors at their defaults for peer.py: jobs in, values out."""

import json
import sys
import tempfile

from scrapling import Selector


def run(number, folder, old_pages, new_pages, field):
    def found(html, **flags):
        storage = {"storage_file": f"{folder}/elements.db", "url": "https://shop.test"}
        page = Selector(html, url=storage["url"], adaptive=True, storage_args=storage)
        return page.css(field["selector"], identifier=f"job{number}", **flags)

    def value(elements):
        if not elements:
            return None
        attr = field.get("attr", "text")
        return elements[0].html_content if attr == "text" else (elements[0].attrib.get(attr) or "").strip()

    for html in old_pages:
        found(html, auto_save=True)
    return [value(found(html, adaptive=True)) for html in new_pages]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        json.dump([run(at, temporary, *job) for at, job in enumerate(json.load(sys.stdin))], sys.stdout)
