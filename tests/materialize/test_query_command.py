import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from tests.materialize.samples import make

from flowstone.events.facts import Page
from flowstone.materialize.writer import TableWriter

QUERY = [str(Path(sys.executable).with_name("flowstone")), "query"]


@pytest.fixture(autouse=True)
def home(storage, tmp_path, monkeypatch):
    TableWriter(storage).write([make(Page)])
    monkeypatch.setenv("FLOWSTONE_HOME", storage.root)
    monkeypatch.delenv("FLOWSTONE_STORAGE", raising=False)
    monkeypatch.chdir(tmp_path)


def query(*arguments, stdout=subprocess.PIPE):
    return subprocess.run([*QUERY, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)


def test_an_output_file_takes_its_format_from_its_name_and_survives_a_bad_query():
    assert query("select title from pages", "-o", "out.json").returncode == 0
    failed = query("select nothing from pages", "-o", "out.json")
    assert (failed.returncode, failed.stdout) == (2, "")
    assert failed.stderr.startswith("flowstone: Binder Error")
    assert json.loads(Path("out.json").read_bytes()) == [{"title": "Título"}]
    assert sorted(os.listdir()) == ["out.json", "store"]


@pytest.mark.parametrize(
    ("flags", "message"), [(["--storage", "typo"], "is not a folder"), (["-o", "no/x"], "Cannot write no/x")]
)
def test_a_bad_path_gets_one_line(flags, message):
    done = query("select 1", *flags)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert message in line


def test_parquet_to_a_terminal_is_refused():
    screen, terminal = pty.openpty()
    with open(screen), open(terminal) as stdout:
        done = query("select 1", "--format", "parquet", stdout=stdout)
    assert done.returncode == 2
    assert "-o FILE" in done.stderr


@pytest.mark.parametrize("format", ["table", "parquet"])
def test_an_endless_result_streams_and_ends_quietly_when_the_pipe_closes(format):
    limits = "set memory_limit = '200MB'; set max_temp_directory_size = '1MB'"
    command = [*QUERY, f"{limits}; from range({10**15})", "--format", format]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert len(process.stdout.read(1000)) == 1000
            process.stdout.close()
            assert (process.wait(30), process.stderr.read()) == (0, b"")
        finally:
            process.kill()
