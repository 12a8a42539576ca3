"""The trials of the relocation benchmark: real pairs of pages, and seeded redesigns of the same pages."""

import gzip
import json
import random
import re
import zlib
from collections import defaultdict
from typing import NamedTuple

import turbohtml
from turbohtml import Element, Text

SWAPS = {
    "div": "section",
    "span": "b",
    "p": "div",
    "ul": "div",
    "li": "div",
    "h2": "h3",
    "h3": "h4",
    "em": "span",
}
# The share of classes and ids renamed, whether tags and nesting change, and the share of fields reworded.
REDESIGNS = {"restyled": (1.0, True, 0.0), "other page": (0.0, False, 0.5), "both": (0.7, True, 0.3)}


class Trial(NamedTuple):
    group: str
    old: turbohtml.Document
    targets: list[Element]
    new: turbohtml.Document
    accepted: list[Element]  # empty when any answer is wrong


def load(folder):
    """Each site's old markup, new markup and cases."""
    cases = defaultdict(list)
    for line in (folder / "cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        cases[case["site"]].append(case)

    def page(site, age):
        return gzip.decompress((folder / "pages" / site / f"{age}.html.gz").read_bytes()).decode()

    return {site: (page(site, "old"), page(site, "new"), cases[site]) for site in sorted(cases)}


def selector(case):
    return case.get("old_rule", case["old_css"])


def real(old_html, new_html, cases):
    old, unchanged = turbohtml.parse(old_html), turbohtml.parse(new_html)

    def accepted(document, case):
        return [document.select_one(css) for css in case.get("accept_css", [case["new_css"]])]

    for case in cases:
        yield Trial("real", old, old.select(selector(case)), unchanged, accepted(unchanged, case))
    for case in cases:
        targets, new = old.select(selector(case)), turbohtml.parse(new_html)
        for element in accepted(new, case):
            element.extract()
        yield Trial("real", old, targets, new, [])
        if case["kind"] == "key":
            new = turbohtml.parse(new_html)
            overwrite(accepted(new, case)[0], case["keys"], random.Random(case["new_css"]))
            yield Trial("clue overwritten", old, targets, new, accepted(new, case))


def overwrite(element, keys, rng):
    for key in keys:
        if key == "text":
            for text in texts(element):
                text.data = noise(rng)
        else:
            element.attrs[key] = noise(rng)
    if "href" in keys and "itwr_raw_link" in element.attrs:  # the capture's copy of the href
        element.attrs["itwr_raw_link"] = noise(rng)


def texts(element):
    return [node for node in element.descendants if isinstance(node, Text) and node.data.strip()]


def noise(rng):
    return "".join(rng.choices("bcdfghklmnprstvz", k=rng.randint(5, 10)))


def signature(element):
    above = [node for node in element.ancestors if isinstance(node, Element)]
    return " ".join(
        f"{node.tag}.{''.join((node.attr('class') or '').split()[:1])}" for node in [element, *above]
    )


def own_texts(element):
    return [node for node in element.children if isinstance(node, Text) and node.data.strip()]


def synthetic(html, seed):
    """Single fields and lists, some removed, after each kind of redesign. Numbers always change."""
    old = turbohtml.parse(html)
    before = old.select("body *:not(script, style, option, noscript, template *)")
    signatures = [signature(element) for element in before]
    fields = defaultdict(list)
    for index, line in enumerate(signatures):
        fields[line].append(index)
    worded = [group for group in fields.values() if all(own_texts(before[index]) for index in group)]
    listed = [group for group in fields.values() if len(group) > 2 and before[group[0]].text.strip()]
    for name, changes in REDESIGNS.items():
        rng = random.Random(f"{seed} {name}")
        picks = [[rng.choice(group)] for group in rng.sample(worded, min(15, len(worded)))]
        picks += rng.sample(listed, min(6, len(listed)))
        new = turbohtml.parse(html)
        after = new.select("body *:not(script, style, option, noscript, template *)")
        redesign(after, signatures, rng, *changes)
        shorten(after, listed, rng)
        for pick in picks[::3]:
            if sum(len(before[index].select("*")) for index in pick) < len(before) / 10:
                for index in pick:
                    after[index].extract()
        present = set(new.select("*"))
        for pick in picks:
            accepted = [after[index] for index in pick if after[index] in present]
            yield Trial(name, old, [before[index] for index in pick], new, accepted)


def shorten(elements, groups, rng):
    """Lists change length: half of the runs of like siblings lose some of their tail."""
    for group in groups:
        if len(group) > 3 and len({elements[index].parent for index in group}) <= 2 and rng.random() < 0.5:
            for index in group[rng.randint(2, len(group) - 1) :]:
                elements[index].extract()


def unrelated(html, others, seed):
    """Fields sought on the page of another site, the one that shares the fewest classes."""

    def classes(document):
        return {element.attr("class") for element in document.select("[class]")}

    old = turbohtml.parse(html)
    new = min(map(turbohtml.parse, others), key=lambda other: len(classes(other) & classes(old)))
    fields, present = defaultdict(list), new.root.text.lower()
    for element in old.select("body *:not(script, style, option, noscript, template *)"):
        if own_texts(element) and element.text.strip().lower() not in present:
            fields[signature(element)].append(element)
    for group in random.Random(seed).sample(list(fields.values()), min(15, len(fields))):
        yield Trial("unrelated page", old, group[:1], new, [])
        if len(group) > 1:
            yield Trial("unrelated page", old, group, new, [])


def redesign(elements, signatures, rng, renamed, rebuilt, reworded):
    """Changes `elements` in place, alike for all that come from one line of the template."""
    salt = noise(rng)

    def draw(*what):
        return random.Random(zlib.crc32(repr((salt, what)).encode()))

    def rename(name):
        return noise(draw("to", name)) if draw(name).random() < renamed else name

    for index, (element, line) in enumerate(zip(elements, signatures, strict=True)):
        element.attrs.pop("itwr_raw_link", None)
        for attribute in ("class", "id"):
            if value := element.attr(attribute):
                element.attrs[attribute] = " ".join(map(rename, value.split()))
        reword = draw("words", line).random() < reworded
        for text in own_texts(element):
            text.data = re.sub(r"\d", lambda _: rng.choice("123456789"), text.data)
            if reword:
                text.data = re.sub(r"[^\W\d_]+", lambda _: noise(rng), text.data)
        if reword and element.attr("href"):
            element.attrs["href"] = f"{element.attr('href').rstrip('/').rpartition('/')[0]}/{noise(rng)}"
        if rebuilt and element.tag in SWAPS and draw("tag", line).random() < 0.4:
            attributes = {name: element.attr(name) or "" for name in element.attrs}
            elements[index] = Element(SWAPS[element.tag], attributes)
            element.wrap(elements[index])
            element.unwrap()
        if rebuilt and draw("wrap", line).random() < 0.15:
            elements[index].wrap(Element("div", {"class": noise(draw("wrapper", line))}))


def trials(site, sites, seed):
    old_html, new_html, cases = sites[site]
    yield from real(old_html, new_html, cases)
    yield from synthetic(old_html, f"{seed} {site} old")
    yield from synthetic(new_html, f"{seed} {site} new")
    yield from unrelated(new_html, [data[1] for other, data in sites.items() if other != site], seed)
