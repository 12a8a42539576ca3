"""Which results the proxy shortens, by the call that gave them."""

import json

import pytest

from flowstone.proxy.messages import Messages
from flowstone.proxy.responses import Responses
from flowstone.proxy.rewrite import Options, Rewriter

LOG = "".join(
    f"2026-01-01 10:{n // 60:02}:{n % 60:02} INFO served order {n} in {20 + n % 30} ms\n" for n in range(300)
)
CODE = "".join(
    f"def f{n}(a):\n    b = a + {n}\n    c = b * 2\n    d = c - 1\n    return d\n\n\n" for n in range(80)
)
PAGE = "<!doctype html><html><body><form method=get>" + "<p class=wide>A lamp for the desk.</p>" * 100
PROSE = "".join(
    f"The {thing} is kept in room {n}, and nobody may move it.\n\n"
    for n in range(30)
    for thing in ("lamp", f"chair{n}")
)


@pytest.fixture
def sent(originals):
    def send(text, name, arguments, question="Where is chair7?", **more):
        call = {"type": "tool_use", "id": "c", "name": name, "input": arguments, **more}
        result = {"type": "tool_result", "tool_use_id": "c", "content": text}
        turns = ("user", question), ("assistant", [call]), ("user", [result])
        body = json.dumps({"messages": [{"role": role, "content": content} for role, content in turns]})
        plan = Rewriter(originals, Options()).plan(Messages(), body)
        return json.loads(plan.body)["messages"][2]["content"][0]["content"]

    return send


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": "a.json"}),
        ("mcp__fs__read_text_file", {"path": "a.json"}),
        ("str_replace_based_edit_tool", {"command": "view", "path": "a.json"}),
        ("get_file_contents", {"path": "a.json"}),
        ("Skill", {"skill": "deploy"}),
        ("Bash", {"command": "cd app && cat a.json | head -n 900"}),
        ("Bash", {"command": "sed -n '1,900p' a.json"}),
        ("shell", {"command": ["bash", "-lc", "git show HEAD:a.json"]}),
        ("exec", {"input": "flowstone retrieve 0123456789abcdef"}),
    ],
)
def test_what_the_model_read_stays_as_it_is(sent, rows, name, arguments):
    assert sent(rows, name, arguments) == rows


@pytest.mark.parametrize("command", ["curl -s localhost/api | head -c 99999", "cat all.json | jq .rows"])
def test_data_from_a_command_loses_no_value(sent, rows, command):
    assert "no value omitted" in sent(rows, "Bash", {"command": command})


def test_result_for_a_program_stays(sent, rows):
    assert sent(rows, "look", {}, caller={"type": "code_execution_20260120", "tool_id": "x"}) == rows
    assert sent(rows, "look", {}, caller={"type": "direct"}) != rows


def test_code_and_markup_stay_unless_a_published_page_was_fetched(sent):
    assert sent(CODE, "run", {}) == CODE
    assert sent(PAGE, "run", {}) == sent(PAGE, "fetch", {"url": "http://localhost:3000/"}) == PAGE
    assert "<p" not in sent(PAGE, "fetch", {"url": "https://example.org/"})


def test_prose_is_cut_only_for_the_question_of_a_fetch(sent):
    assert sent(PROSE, "run", {}) == sent(PROSE, "WebSearch", {"query": "chair7"}) == PROSE
    short = sent(PROSE, "WebFetch", {"url": "https://example.org/", "prompt": "Where is chair7?"})
    assert "chair7" in short and len(short) < len(PROSE) / 2


def test_reminder_is_not_taken_for_the_question(sent):
    blocks = "What of order 123?", "<system-reminder>Mind order 211.</system-reminder>"
    short = sent(
        LOG, "Bash", {"command": "tail app.log"}, [{"type": "text", "text": each} for each in blocks]
    )
    assert "order 123 " in short and "order 211 " not in short and len(short) < len(LOG) / 10


def test_shell_outputs_of_responses_are_shortened_in_their_own_form(originals):
    outcome = {"stdout": LOG, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
    items = [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["journalctl"]}},
        {"type": "shell_call_output", "call_id": "a", "output": [outcome]},
        {"type": "local_shell_call", "call_id": "b", "action": {"command": ["journalctl"]}},
        {"type": "local_shell_call_output", "id": "b", "output": json.dumps({"output": LOG, "exit_code": 1})},
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["cat notes.txt"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [outcome]},
    ]
    plan = Rewriter(originals, Options()).plan(Responses(), json.dumps({"input": items}))
    _, first, _, second, _, third = json.loads(plan.body)["input"]
    short = first["output"][0]["stdout"]
    assert "[×" in short and json.loads(second["output"]) == {"output": short, "exit_code": 1}
    assert third == items[-1]
