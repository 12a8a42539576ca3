import os

import pytest

from flowstone.events.errors import InputError, OutageError
from flowstone.storage.files import Storage


@pytest.mark.parametrize("name", ["a", "deep/er/a.gz", "it's [a]* é%20.zst"])
def test_a_file_is_stored_listed_and_removed_under_its_name(tmp_path, name):
    storage = Storage(f"{tmp_path}/")
    storage.write(f"f/{name}", b"plain")
    assert storage.read(f"f/{name}") == (tmp_path / "f" / name).read_bytes() == b"plain"
    assert [info.path for info in storage.listing("f", True) if info.is_file] == [f"{tmp_path}/f/{name}"]
    for _ in range(2):
        storage.remove(f"f/{name}")
        assert not storage.exists(f"f/{name}")


def test_what_is_missing_is_no_outage(tmp_path):
    storage = Storage(str(tmp_path / "new"))
    assert storage.listing("folder") == []
    with pytest.raises(FileNotFoundError):
        storage.read("file")


def test_a_write_that_fails_half_way_leaves_the_old_file_and_nothing_else(tmp_path):
    storage = Storage(str(tmp_path))
    storage.write("a", b"old")
    with pytest.raises(OutageError, match="No space"), storage.create("a") as file:
        file.write(b"new")
        file.flush()
        assert storage.read("a") == b"old"
        raise OSError(28, "No space left on device")
    assert (os.listdir(tmp_path), storage.read("a")) == (["a"], b"old")


def test_an_upload_that_fails_half_way_publishes_nothing(tmp_path):
    storage = Storage(str(tmp_path))
    storage.is_local = False  # pyarrow's streams, as on S3
    storage.write("a", b"old")
    with pytest.raises(ZeroDivisionError), storage.create("a") as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert storage.read("a") == b"old"


def test_a_root_that_cannot_hold_files_is_an_outage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutageError, match=str(tmp_path / "file")):
        Storage(str(tmp_path / "file")).write("a/b", b"")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match="neither a folder nor"):
        Storage("ftp://127.0.0.1/x")
