"""Whatever touches a home or makes a storage first, other users cannot open it."""

import subprocess
import sys

import pytest
from tests.support.command import EXECUTABLE, Flowstone

KEEP = "from flowstone.compress.originals import Originals; Originals.default().put(b'text')"
WRITERS = {
    "session": [EXECUTABLE, "session", "add", "wiki", "--proxy", "http://127.0.0.1:9"],
    "crawl": [EXECUTABLE, "crawl", "http://127.0.0.1:9/"],
    "python": [sys.executable, "-c", KEEP],
}
READERS = {
    "status": [EXECUTABLE, "status"],
    "python": [sys.executable, "-c", "from flowstone.client import Client; Client()"],
}


def mode_after(command, flowstone, folder):
    subprocess.run(command, env=flowstone.env, cwd=flowstone.folder, umask=0o022, capture_output=True)
    return oct(folder.stat().st_mode & 0o777)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("place", ["home", "storage"])
def test_new_home_or_storage_is_private(tmp_path, writer, place):
    folder = tmp_path / "new" / place
    assert mode_after(WRITERS[writer], Flowstone(tmp_path, **{place: folder}), folder) == "0o700"


@pytest.mark.parametrize("reader", READERS)
def test_existing_home_is_closed_at_its_next_use(tmp_path, reader):
    flowstone = Flowstone(tmp_path)
    flowstone.home.mkdir()
    flowstone.home.chmod(0o755)
    assert mode_after(READERS[reader], flowstone, flowstone.home) == "0o700"


def test_folder_that_all_users_share_is_refused_as_a_home_and_left_as_it_is(tmp_path):
    flowstone = Flowstone(tmp_path)
    flowstone.home.mkdir()
    flowstone.home.chmod(0o1777)
    assert "shared by all users" in flowstone.run("status", status=2).stderr
    assert flowstone.home.stat().st_mode & 0o7777 == 0o1777
