import json

import pytest

from flowstone.events.errors import InputError
from flowstone.extract.rules.load import load_rules, parse_rule

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fields:\n  price:\n    selecter: p",
         'r:3: field "price" has an unknown key "selecter". Did you mean "selector"?'),
        ("fields:\n  a: p\n  a: b", 'r:3: "a" is given twice'),
        ("fields:\n  a:\n    selector: #id", "needs quotes"),
        ("fields: {a: 'p['}", 'field "a" has a bad selector'),
        ("fields: {a: \"//p[document('x')]\"}", 'no function "document"'),
        ("fields: {a: {regex: '(?<=a)b'}}", "no lookaround"),
        ("fields: {a: {transforms: [os.system]}}", "unknown transform"),
        ("fields: {a: {type: int, default: x}}", "default that is no int"),
        ("fields: {link: a}\nkey: lnk", 'r:2: "key" has an unknown field "lnk". Did you mean "link"?'),
        ("fields: {a: p}\nwhere: {field: a, op: gt, value: 5}", "type: float"),
        ("fields: !!python/name:os.getcwd ''", "YAML tag"),
        ("fields: &a {a: *a}", "too large"),
        pytest.param(BOMB, "too large", id="aliases"),
        ("", "is empty"),
    ],
)  # fmt: skip
def test_a_fault_is_named_on_load(text, message):
    with pytest.raises(InputError) as error:
        parse_rule(text, "r", False)
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    data = {"fields": {"no": {"strip": "¥", "type": "int", "default": "10"}}}
    (tmp_path / "a.json").write_text(json.dumps(data, indent="\t"), encoding, newline="\r\n")
    (tmp_path / "b.yml").write_text(
        "fields:\n  no: {strip: ¥, type: int, default: 10}", encoding, newline="\r\n"
    )
    first, second = load_rules([tmp_path])
    assert (first.name, second.name, first.fields[0].default) == ("a", "b", 10)
    assert first.fields == second.fields


def test_two_rules_cannot_share_a_name(tmp_path):
    for name in ("a.yaml", "A.yml"):
        (tmp_path / name).write_text("fields: {a: p}")
    with pytest.raises(InputError, match="also has a rule named"):
        load_rules([tmp_path])


@pytest.mark.parametrize(
    ("glob", "page", "host"),
    [
        ("*/c/*", True, True),
        ("/d/*", False, True),
        ("www.a.test/c/*", True, True),
        ("https://*.a.test/d/*", False, True),
        ("*.b.test/*", False, False),
        ("*://b.test/*", False, False),
    ],
)
def test_match_chooses_pages_and_hosts(glob, page, host):
    rule = parse_rule({"match": glob, "fields": {"a": "p"}}, "r", True)
    assert (rule.applies_to("https://www.a.test/c/1"), rule.applies_to_host("https://www.a.test/")) == (
        page,
        host,
    )
