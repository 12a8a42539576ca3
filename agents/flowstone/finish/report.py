"""The end of a crawl with rules: its report, and the fingerprints that it leaves for the next."""

from collections import defaultdict

import msgspec
from msgspec.structs import replace

from flowstone.events.derived import Extraction
from flowstone.events.facts import CrawlFetched, CrawlFinished
from flowstone.events.memory import Observation
from flowstone.extract.report import Report, strict_message
from flowstone.extract.rules.rulebook import Rulebook, rulebook
from flowstone.extract.tally import Problem, Tally
from flowstone.finish.lessons import Groups, observations
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import site_name

MAX_LINES = 1000  # they travel in one event


def closed(
    ending: CrawlFinished, fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore
) -> tuple[CrawlFinished, list[Observation]]:
    book = rulebook(fetched.options.rulebook, bodies)
    groups: Groups = defaultdict(list)
    extractions = sorted(reader.events(Extraction, fetched.derivation_id), key=lambda each: each.url)
    report = Report()
    for each in extractions:
        groups[each.site, each.rule].append(each)
        report.add(each.site, each.rule, msgspec.convert(each.tally, Tally), each.repairs, each.lost)
    observed = (
        [] if fetched.options.no_memory else observations(book, groups, report, fetched, reader, bodies)
    )
    warnings = [*_unused(book, fetched, groups), *report.warnings()]
    ending = replace(
        ending,
        records=sum(extraction.rows for extraction in extractions),
        report=tuple(line[:300] for line in report.lines()[:MAX_LINES]),
        warnings=tuple(line[:400] for line in warnings[:MAX_LINES]),
        repairs=report.repairs(),
    )
    if fetched.options.strict and (faulty := next((each for each in extractions if each.problems), None)):
        problem = msgspec.convert(faulty.problems[0], Problem)
        ending = replace(ending, state="failed", reason=strict_message(faulty.url, faulty.rule, problem))
    return ending, observed


def _unused(book: Rulebook, fetched: CrawlFetched, groups: Groups) -> list[str]:
    if book.is_remembered:
        return []
    sites, names = {site for site, _ in groups}, {name for _, name in groups}
    idle = [rule.name for rule in book.rules if rule.fields and rule.name not in names]
    bare = [site for site in dict.fromkeys(map(site_name, fetched.urls)) if site not in sites]
    warnings = [f'{name}: no rows, as it applied to no page. Check "match".' for name in idle]
    return warnings + [f"{site}: no rows, as no rule applied to a page of it." for site in bare]
