import shutil

import pytest

from flowstone.events.errors import OutageError
from flowstone.storage.space import remove_orphans, require_room


def test_room_is_counted_in_free_bytes(tmp_path):
    free = shutil.disk_usage(tmp_path).free
    require_room(tmp_path, free // 2)
    with pytest.raises(OutageError, match=f"{tmp_path} is too full"):
        require_room(tmp_path, free * 2)


def test_only_files_that_nobody_is_writing_are_orphans(tmp_path):
    for name in ("left.tmp", "site.zim"):
        (tmp_path / name).touch()
    with (tmp_path / "busy.tmp").open("wb"):
        remove_orphans(tmp_path, "*.tmp")
    assert {path.name for path in tmp_path.iterdir()} == {"busy.tmp", "site.zim"}
