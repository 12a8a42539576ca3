import sys

import pytest

from flowstone.cli.main import main
from flowstone.events.errors import InputError
from flowstone.storage import version
from flowstone.storage.files import Storage

URL = "http://127.0.0.1:9/"
COMMANDS = [
    f"crawl {URL}",
    f"publish {URL}",
    "up",
    "down",
    "worker",
    "status",
    "tail pages",
    "query from(pages)",
    "dashboard",
    "session list",
    "memory list",
]
NEWER = {
    "home": ("home/format.json", '{"version": 2, "more": true}'),
    "storage": ("store/format.json", '{"version": 2}'),
    "tables": ("store/tables/v2/page/part", ""),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("what", NEWER)
def test_a_newer_format_is_refused_in_one_line_with_nothing_written(
    what, command, tmp_path, monkeypatch, capsys
):
    name, text = NEWER[what]
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(text)
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FLOWSTONE_STORAGE", str(tmp_path / "store"))
    monkeypatch.setattr(sys, "argv", ["flowstone", *command.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    [line] = capsys.readouterr().err.splitlines()
    assert "has format version 2, and this Flowstone reads up to 1" in line
    assert str(tmp_path / name.split("/")[0]) in line
    assert stopped.value.code == 2
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("text", ["", '{"version": 1, "unknown": []}', '\ufeff{"version": 1}\r\n'])
def test_the_current_format_is_accepted_and_left_alone(text, tmp_path):
    (tmp_path / "tables/v1").mkdir(parents=True)
    (tmp_path / version.NAME).write_bytes(text.encode())
    version.stamp_storage(Storage(str(tmp_path)))
    version.stamp_folder(tmp_path)
    assert (tmp_path / version.NAME).read_bytes() == text.encode()


def test_an_older_flowstone_refuses_what_this_one_stamped(tmp_path, monkeypatch):
    version.stamp_storage(Storage(str(tmp_path / "store")))
    version.stamp_folder(tmp_path)
    monkeypatch.setattr(version, "VERSION", version.VERSION - 1)
    for folder in (tmp_path, tmp_path / "store"):
        with pytest.raises(InputError, match="Upgrade it"):
            Storage(str(folder))


def test_a_damaged_version_file_is_named(tmp_path):
    (tmp_path / version.NAME).write_text('{"version": "new"}')
    with pytest.raises(InputError, match=r"format\.json is damaged"):
        Storage(str(tmp_path))
