"""Fits the model of main content on three quarters of the sites, and rewrites its weights.

python -m tests.benchmarks.content.fit DATA

Each stage learns from what the stage before made of sites that it had not seen. The scores are of those too.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from tests.benchmarks.content.pages import f1, labelled, summary, words

from flowstone.compress.html import model
from flowstone.compress.html.blocks import (
    Layout,
    Vocabulary,
    blocks_of,
    page_facts,
    pieces_of,
    schema_types,
    terms_of,
)
from flowstone.compress.html.readable import readable
from flowstone.content.parse import parse_markup

MIN_SITES = 5  # on which a word must occur
TREES = {"objective": "cross_entropy", "max_depth": model.DEPTH, "num_leaves": 40, "learning_rate": 0.06}
TREES |= {"min_data_in_leaf": 100, "feature_fraction": 0.4, "lambda_l2": 30, "verbose": -1, "seed": 1}
TREES |= {"deterministic": True, "force_row_wise": True, "extra_trees": True}
ROUNDS = (100, 140)


def labels(texts, truth):
    """The share of each block's words that are in the truth. Long blocks claim theirs first."""
    wanted, places = words(truth), defaultdict(list)
    for size in (1, 2, 3, 4):
        for at in range(len(wanted) - size + 1):
            places[tuple(wanted[at : at + size])].append(at)
    blocks, free, shares = list(map(words, texts)), np.ones(len(wanted), bool), np.zeros(len(texts))

    def claim(number):
        block, size = blocks[number], min(len(blocks[number]), 4)
        found, taken, last = np.zeros(len(block), bool), [], -1
        for at in range(len(block) - size + 1) if block else ():
            starts = [
                start
                for start in places.get(tuple(block[at : at + size]), ())
                if free[start : start + size].all()
            ]
            if starts:
                last = last + 1 if last + 1 in starts else starts[0]
                found[at : at + size] = True
                taken += range(last, last + size)
        if block and found.mean() > 0.4:
            free[taken], shares[number] = False, found.mean()

    for number in sorted(
        (n for n, block in enumerate(blocks) if len(block) >= 6), key=lambda n: -len(blocks[n])
    ):
        claim(number)
    sure = np.append(np.flatnonzero(shares), -(10**6))
    for number in sorted(
        (n for n, block in enumerate(blocks) if len(block) < 6), key=lambda n: abs(sure - n).min()
    ):
        claim(number)
    return shares


def prepare(page):
    document = parse_markup(page["html"])
    layout = Layout(blocks := blocks_of(readable(document.select_one("body"), document)))
    texts = [blocks.texts[number] for number in layout.own]
    paths = [Counter()]
    for number, names in enumerate(blocks.names[1:], 1):
        paths.append(paths[blocks.parents[number]] + Counter(pieces_of(names)))
    counts = np.array([len(words(text)) for text in texts])
    return page | {
        "layout": layout,
        "facts": page_facts(document, schema_types(document)),
        "title": model.title_of(document),
        "texts": texts,
        "terms": [paths[n] + Counter(terms_of(blocks.texts[n], blocks.inner[n])) for n in layout.own],
        "labels": labels(texts, page["text"]),
        # A word counts for as much as it does in its page's score.
        "weights": np.minimum(counts + 2, 150) / (len(words(page["text"])) + 0.2 * counts.sum() + 50) * 100,
    }


def joined(pages, name):
    return np.concatenate([page[name] for page in pages])


def word_weights(pages):
    sites = Counter(
        term
        for _, term in {(page["site"], term) for page in pages for terms in page["terms"] for term in terms}
    )
    rows = [
        {term: n for term, n in terms.items() if sites[term] >= MIN_SITES}
        for page in pages
        for terms in page["terms"]
    ]
    table = (vectorizer := DictVectorizer()).fit_transform(rows)
    fitted = LogisticRegression(C=0.01, max_iter=300).fit(
        table, joined(pages, "labels") > 0.5, np.sqrt(joined(pages, "weights")) * 2
    )
    weights = zip(vectorizer.feature_names_, np.round(100 * fitted.coef_[0]), strict=True)
    return {term: int(weight) for term, weight in weights if abs(weight) >= 2}


def trees(pages, name, rounds):
    rows = lightgbm.Dataset(joined(pages, name), joined(pages, "labels"), weight=joined(pages, "weights"))
    return lightgbm.train(TREES, rows, rounds)


def folds(pages):
    for fold in range(5):
        yield (
            [page for page in pages if page["fold"] != fold],
            [page for page in pages if page["fold"] == fold],
        )


def flattened(booster):
    """As full binary trees. Below an early leaf, every way leads to its value."""
    found = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    features, limits = (
        np.zeros((len(found), 2**model.DEPTH), np.int16),
        np.zeros((len(found), 2**model.DEPTH), np.float32),
    )
    leaves = np.zeros((len(found), 2**model.DEPTH), np.float32)
    for number, root in enumerate(found):
        pending = [(root, 1)]
        for node, at in pending:
            if at >= 2**model.DEPTH:
                leaves[number, at - 2**model.DEPTH] = node["leaf_value"]
                continue
            features[number, at], limits[number, at] = node.get("split_feature", 0), node.get("threshold", 0)
            pending += [(node.get("left_child", node), 2 * at), (node.get("right_child", node), 2 * at + 1)]
    return features, limits, leaves


def report(pages, name):
    for page in pages:
        kept = model.chosen(page["layout"], page[name])
        page["f1"] = f1(
            " ".join(text for text, keep in zip(page["texts"], kept, strict=True) if keep), page["text"]
        )
    print(name, summary(pages, [page["f1"] for page in pages]), flush=True)


def main(data):
    pages = [
        page
        for page in map(prepare, (each for each in labelled(data) if not each["is_unseen"]))
        if page["texts"] and page["text"]
    ]
    for seen, others in folds(pages):
        weights = Vocabulary(word_weights(seen))
        for page in others:
            page["features"] = page["layout"].features(page["facts"], page["title"], weights)
    for seen, others in folds(pages):
        first = trees(seen, "features", ROUNDS[0])
        for page in others:
            page["first"] = first.predict(page["features"], raw_score=True)
            page["wider"] = np.hstack([page["features"], page["layout"].context(page["first"])])
    report(pages, "first")
    for seen, others in folds(pages):
        second = trees(seen, "wider", ROUNDS[1])
        for page in others:
            page["second"] = second.predict(page["wider"], raw_score=True)
    report(pages, "second")
    weights = word_weights(pages)
    stages = (*flattened(trees(pages, "features", ROUNDS[0])), *flattened(trees(pages, "wider", ROUNDS[1])))
    np.savez_compressed(model.WEIGHTS, *stages, terms=list(weights), weights=list(weights.values()))
    return pages


if __name__ == "__main__":
    main(Path(sys.argv[1]))
