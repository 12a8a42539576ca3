import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def make(tmp_path):
    """The real Makefile, in a project whose installed `flowstone` prints its arguments."""
    shutil.copy(Path(__file__).parents[2] / "Makefile", tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pyproject.toml", ".venv/bin/pip", ".venv/installed"):
        (tmp_path / name).touch()
    (tmp_path / ".venv/bin/flowstone").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (tmp_path / ".venv/bin/flowstone").chmod(0o755)
    return lambda *words: subprocess.run(["make", "-s", *words], cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost/?a=1&b=$x;c#top",
        "http://localhost/$(shell touch ran)${HOME}$$",
        "http://localhost/`touch ran`'\"; touch ran \\ é%20*(",
        "--help",
    ],
)
def test_url_reaches_the_command_as_text(make, tmp_path, url):
    assert make("archive", f"URL={url}").stdout.splitlines() == ["crawl", "--", url]
    assert not (tmp_path / "ran").exists()


def test_missing_url_is_explained(make, monkeypatch):
    monkeypatch.delenv("URL", raising=False)
    result = make("archive")
    assert result.returncode == 2 and "make archive URL=" in result.stderr
