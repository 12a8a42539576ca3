"""Types the tutorial's commands, and looks for the output that it shows under them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# These install, serve until Ctrl-C, or would stop the services that other tests share.
NOT_TYPED = ("python3 examples/bookshop.py", ". .venv/", "pip install", "flowstone open", "flowstone down")
STEPS = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", TUTORIAL, re.DOTALL)
DUCKDB = [step for step in STEPS if "duckdb -readonly" in step[0]]


def type_in(steps, up, folder, address):
    """All in one shell, so that a variable lasts."""
    script = "\necho '<step>'\n".join(commands for commands, _ in steps).replace("127.0.0.1:8000", address)
    lines = [line for line in script.splitlines() if not line.startswith(NOT_TYPED)]
    script = "\n".join(["exec 2>&1", *lines]).replace("make archive URL=", "flowstone crawl ")
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env=up.env | {"PATH": PATH},
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout
    for (_, shown), printed in zip(steps, done.stdout.split("<step>\n"), strict=True):
        for line in shown.replace("127.0.0.1:8000", address).splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"^{pattern}$", printed, re.MULTILINE), f"{line}\nis not in:\n{printed}"


@pytest.fixture(scope="module")
def walked(up, tmp_path_factory):
    """The folder and the shop's address, after every step but DuckDB's."""
    folder = tmp_path_factory.mktemp("tutorial")
    (folder / "examples").symlink_to(ROOT / "examples")
    command = [sys.executable, ROOT / "examples/bookshop.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as shop:
        try:
            address = shop.stdout.readline().split("/")[2]
            type_in([step for step in STEPS if step not in DUCKDB], up, folder, address)
        finally:
            shop.kill()
    return folder, address


def test_commands_print_what_the_tutorial_shows_and_leave_a_clean_archive(up, walked):
    assert "Clean." in up.run("verify", walked[0] / "127.0.0.1.zim").stdout


def test_the_duckdb_client_reads_the_rows(up, walked):
    assert DUCKDB
    type_in(DUCKDB, up, *walked)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_rule_that_is_shown_is_the_one_that_runs(page):
    assert (ROOT / "examples/bookshop.yaml").read_text() in (ROOT / page).read_text()
