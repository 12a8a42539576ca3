"""The labelled pages, their split by site, and the two data sets' scores."""

import gzip
import hashlib
import json
import re
from collections import Counter, defaultdict
from statistics import mean
from urllib.parse import urlsplit


def labelled(data):
    """WCXB's pages, then the article benchmark's as the type "news". A quarter of the sites are unseen."""
    with gzip.open(data / "page-types/truth.jsonl.gz", "rt") as file:
        pages = [
            page | {"file": data / f"page-types/html/{page['id']}.html.gz"} for page in map(json.loads, file)
        ]
    for name, truth in json.loads((data / "articles/ground-truth.json").read_text()).items():
        if (file := data / f"articles/html/{name}.html.gz").exists():
            pages.append({"url": truth["url"], "type": "news", "text": truth["articleBody"], "file": file})
    for page in pages:
        site = (urlsplit(page["url"] or "").hostname or page["file"].name).removeprefix("www.")
        number = int(hashlib.sha256(site.encode()).hexdigest(), 16)
        page |= {"site": site, "is_unseen": number % 4 == 0, "fold": number // 4 % 5}
        page["html"] = gzip.decompress(page["file"].read_bytes())
    return pages


def words(text):
    return re.findall(r"\w+", text.lower())


def f1(text, truth):
    found, wanted = Counter(words(text)), Counter(words(truth))
    return 2 * (found & wanted).total() / (found.total() + wanted.total()) if found or wanted else 1


def summary(pages, scores):
    """The whole is weighted as half articles, and half the other types as they come."""
    by_type = defaultdict(list)
    for page, score in zip(pages, scores, strict=True):
        by_type[page["type"]].append(score)
    others = [score for kind, each in by_type.items() if kind not in ("article", "news") for score in each]
    kinds = ", ".join(f"{kind} {mean(each):.3f} ({len(each)})" for kind, each in sorted(by_type.items()))
    return f"F1 {(mean(by_type['article']) + mean(others)) / 2:.3f}: {kinds}"
