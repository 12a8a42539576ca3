from flowstone.extract.engine import extract
from flowstone.extract.report import Report, strict_message
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import source_of

RULE = parse_rule("item: p\nfields: {name: b, n: {selector: i, type: int, default: 0}}", "r", True)


def run(body):
    return extract(RULE, source_of(body.encode(), "https://a.test/", "text/html", None, 0))


def report_of(*bodies):
    report = Report()
    for body in bodies:
        report.add("a.test", "r", run(body).tally, {}, ())
    return report


def test_rates_add_up_over_pages_and_a_default_counts_as_empty():
    report = report_of("<p><b>a</b><i>1</i>", "<p><b>b</b><i>x</i>")
    assert report.lines() == [
        "r on a.test: 2 rows from 2 pages",
        "  name  100% filled",
        "  n      50% filled, 1 failed",
    ]
    assert report.warnings() == [
        'r on a.test: field "n" is empty in 1 of 2 (50%).',
        'r on a.test: field "n" could not convert 1 value, such as "x": not a number.',
    ]


def test_no_rows_warns_and_thirty_percent_empty_does_not():
    assert "no rows" in report_of("<div>").warnings()[0]
    assert report_of("<p><b>a</b><i>1</i>" * 7 + "<p><b>a</b>" * 3).warnings() == []


def test_strict_names_page_field_and_value_with_no_control_codes():
    message = strict_message("https://a.test/", "r", run("<p><i>x\x1b</i>").problems[0])
    assert message == 'https://a.test/: rule "r", field "n": "x\\u001b": not a number.'
