"""Runs Scrapling at its defaults for healing.py, in an environment of its own: jobs in, XPaths out."""

import json
import sys
import time

from scrapling import Selector
from scrapling.core.utils import _StorageTools


def run(old_html, new_html, selectors):
    old = Selector(old_html)
    # This is what its auto_save stores: the first match.
    saved = [_StorageTools.element_to_dict(found[0]._root) for css in selectors if (found := old.css(css))]
    start = time.process_time()
    new = Selector(new_html)
    answers = [new.relocate(mark) for mark in saved]
    cpu = time.process_time() - start
    paths = [[element.getroottree().getpath(element) for element in answer] for answer in answers]
    return {"cpu": cpu, "paths": paths or [[]]}


if __name__ == "__main__":
    json.dump([run(*job) for job in json.load(sys.stdin)], sys.stdout)
