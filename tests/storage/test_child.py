import asyncio
import os
import subprocess
import sys

import pytest

from flowstone.events.errors import InputError
from flowstone.storage.child import Child, ChildDied, OutOfMemory, OutOfTime

EVALUATOR = """
import ctypes, itertools, time
from flowstone.events.errors import InputError
from flowstone.storage.child import time_limit

def serve(programs, *arguments):
    for program in programs:
        exec(program)
        yield arguments
"""


@pytest.fixture(autouse=True)
def evaluator(tmp_path, monkeypatch):
    (tmp_path / "evaluator.py").write_text(EVALUATOR)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.parametrize("receive", [Child.receive, lambda child: asyncio.run(child.receive_async())])
@pytest.mark.parametrize(
    ("program", "error", "text"),
    [
        ("raise InputError('No such page.')", InputError, "No such page"),
        ("ctypes.string_at(0)", ChildDied, "Segmentation fault"),
        ("with time_limit(600, cpu=0.05): sum(itertools.count())", OutOfTime, "time"),
        ("with time_limit(0.05): time.sleep(600)", OutOfTime, "time"),
        ("hoard = b'x' * (150 << 20); time.sleep(600)", OutOfMemory, "over 100 MiB"),
    ],
)
def test_failure_is_raised_for_the_request_that_caused_it(receive, program, error, text):
    with Child("evaluator", "é", max_memory=100 << 20) as child:
        child.send("pass")
        assert receive(child) == ("é",)
        child.send(program)
        with pytest.raises(error, match=text):
            receive(child)
    assert not child.is_alive


def test_busy_child_of_an_unguarded_script_prints_to_stderr_and_ends_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from flowstone.storage.child import Child\n"
        "child = Child('evaluator')\n"
        "child.send('print(1, flush=True); time.sleep(600)')\n"
        "child.receive()\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"1\n"
        parent.kill()
        assert parent.stderr.read() == b""  # which returns only once the child has ended too
