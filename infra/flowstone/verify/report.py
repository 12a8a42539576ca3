"""The report as one HTML file that loads nothing. Crawled text is escaped, and is never a link."""

import base64
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from html import escape

from flowstone.settings.quantities import counted
from flowstone.verify.compare import THRESHOLD, Pair
from flowstone.verify.findings import FAULTS, HEADINGS, Findings

_HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark}
body{font:1rem/1.5 system-ui,sans-serif;max-width:90rem;margin:2rem auto;padding:0 1rem;
 overflow-wrap:anywhere}
h3{font-size:1rem;margin:2rem 0 .3rem}summary{cursor:pointer}small,figcaption{opacity:.7}
.pair{display:grid;grid-template-columns:1fr 1fr;gap:1rem}figure{margin:0}
img{width:100%;box-sizing:border-box;border:1px solid #8888}
b{padding:.1rem .5rem;border-radius:.3rem;color:#fff;background:#666}
.good{background:#1a7f37}.bad{background:#c62828}details,.none{margin:.4rem 0}.none{padding-left:1.05rem}
</style>
"""


def report(name: str, findings: Findings, pairs: Sequence[Pair]) -> Iterator[str]:
    yield f"{_HEAD}<title>Audit of {escape(name)}</title><h1>Audit of {escape(name)}</h1>\n"
    faults = findings.faults + sum(pair.differs for pair in pairs)
    is_compared = any(pair.score is not None for pair in pairs)
    verdict = counted(faults, "fault") if faults else "Clean" if is_compared else "Nothing could be compared"
    tone = "good" if is_compared and not faults else "bad"
    yield f'<p><b class="{tone}">{verdict}</b> Checked on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC.</p>\n'
    for kind, heading in HEADINGS.items():
        count, listed = findings.counts[kind], findings.listed[kind]
        tone = "" if kind not in FAULTS else "bad" if count else "good"
        label = f'<b class="{tone}">{count:,}</b> {heading}'
        if not count:
            yield f'<div class="none">{label}</div>\n'
            continue
        yield f"<details{' open' if kind in FAULTS else ''}><summary>{label}</summary><ul>\n"
        for target, source, reason in listed:
            note = "; ".join(filter(None, [reason, source and f"in {source}"]))
            yield f"<li><bdi>{escape(target)}</bdi> <small>{escape(note)}</small></li>\n"
        more = f"<li>And {count - len(listed):,} more.</li>" if count > len(listed) else ""
        yield f"{more}</ul></details>\n"
    yield (
        "<h2>Live and archived</h2><p>The score is the share of the first screen that matches, blank space "
        f"aside. A page passes at {THRESHOLD:.2f}. The least alike come first.</p>\n"
    )
    for pair in sorted(pairs, key=lambda pair: pair.score or 0):
        badge = "<b>not compared</b>"
        if pair.score is not None:
            tone, word = ("bad", "differs") if pair.differs else ("good", "matches")
            badge = f'<b class="{tone}">{pair.score:.2f} {word}</b>'
        yield f"<h3>{badge} <bdi>{escape(pair.url)}</bdi> <small>{escape(pair.problem)}</small></h3>"
        yield f'<div class="pair">{_figure("Live", pair.live)}{_figure("Archived", pair.archived)}</div>\n'


def _figure(caption: str, png: bytes) -> str:
    data = base64.b64encode(png).decode()
    picture = f'<img alt="{caption} page" src="data:image/png;base64,{data}">' if png else "No picture."
    return f"<figure><figcaption>{caption}</figcaption>{picture}</figure>"
