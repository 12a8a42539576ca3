import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyarrow import parquet
from tests.materialize.samples import ask, make

from flowstone.events.facts import CrawlStarted, Page
from flowstone.materialize import parts
from flowstone.materialize.compaction import Compactor, Policy
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage

FOLDER = parts.crawl_folder("page", "c")
AT_ONCE = Policy(fan_in=4, grace=0)


def write(storage, numbers):
    events = [make(Page, str(number)) for number in numbers]
    for event in events:
        TableWriter(storage).write([event])
    return sorted(events, key=lambda event: event.id)


def compact(storage, policy=AT_ONCE):
    compactor = Compactor(storage, policy)
    return compactor.compact(compactor.folders())


def settle(storage, policy=AT_ONCE):
    assert any(not compact(storage, policy) for _ in range(20)), "it never rests"


def files(storage):
    return sorted(Path(storage.path(FOLDER)).iterdir())


def stored(storage):
    return CrawlReader(storage, "c").events(Page)


def test_replaced_parts_stay_for_the_grace_period_and_a_later_worker_removes_them(either_storage):
    events = write(either_storage, range(6))
    listed = parts.list_parts(either_storage, FOLDER)
    settle(either_storage, Policy(fan_in=4))
    assert len(parts.list_parts(either_storage, FOLDER)) == 1
    assert all(map(either_storage.exists, listed))
    assert ask(either_storage, "select count(*) from pages") == [(6,)]
    settle(either_storage)
    assert len(files(either_storage)) == 1
    assert stored(either_storage) == events
    assert ask(either_storage, "select count(*) from pages where crawl_id = 'c'") == [(6,)]


def test_a_few_parts_are_merged_only_once_their_folder_is_quiet(storage):
    write(storage, range(3))
    assert not compact(storage)
    settle(storage, Policy(quiet=0, grace=0))
    assert len(files(storage)) == 1


def test_exact_copies_go_and_other_events_of_one_id_stay(storage):
    first, resumed = make(CrawlStarted), make(CrawlStarted, at=2000.0)
    for batch in ([first], [first, resumed], [resumed]):
        TableWriter(storage).write(batch)
    settle(storage, Policy(quiet=0, grace=0))
    [part] = parts.list_parts(storage, parts.ROOT)
    assert sorted(parquet.read_table(storage.path(part))["at"].to_pylist()) == [1000.5, 2000.0]


def test_parts_of_other_schemas_read_as_before(either_storage):
    events = write(either_storage, range(9))
    for number, path in enumerate(files(either_storage)):
        table = parquet.ParquetFile(path).read()
        older, newer = table.drop_columns(["tier", "static"]), table.append_column("later", [[7]])
        parquet.write_table((table, older, newer)[number % 3], path)
    settle(either_storage)
    assert len(files(either_storage)) == 3
    assert stored(either_storage) == events
    assert ask(either_storage, "select tier, count(*) from pages group by 1") == [("http", 9)]
    assert sum("later" in parquet.ParquetFile(path).schema.names for path in files(either_storage)) == 1


def test_a_corrupt_part_is_left_and_the_rest_are_merged(storage, caplog):
    write(storage, range(6))
    spoiled = files(storage)[0]
    spoiled.write_bytes(b"PAR1")
    settle(storage)
    assert len(files(storage)) == 2
    assert spoiled.name in caplog.text


def test_sources_outlive_a_merged_part_that_was_spoiled(storage):
    events = write(storage, range(4))
    compact(storage)
    Path(storage.path(*parts.list_parts(storage, FOLDER))).write_bytes(b"")
    settle(storage)
    assert stored(storage) == events


class Killed(BaseException):
    pass


class Watched(Storage):
    """Counts the rows written, and dies before its change number `life`."""

    life, rows = -1, 0

    def write(self, name, data):
        self._change()
        super().write(name, data)
        if name.endswith(".parquet"):
            self.rows += parquet.read_metadata(self.path(name)).num_rows

    def remove(self, name):
        self._change()
        super().remove(name)

    def _change(self):
        self.life -= 1
        if self.life == -1:
            raise Killed


@pytest.mark.parametrize("life", range(7))
def test_a_kill_before_any_step_loses_nothing_and_leaves_nothing_behind(storage, life):
    events, doomed = write(storage, range(4)), Watched(storage.location)
    doomed.life = life
    with pytest.raises(Killed):
        settle(doomed)
    assert stored(storage) == events
    settle(storage)
    assert stored(storage) == events
    assert len(files(storage)) == 1


def test_a_row_is_rewritten_once_a_generation(storage):
    watched = Watched(storage.location)
    for number in range(64):
        write(storage, [number])
        settle(watched)
    assert watched.rows == 64 * 3
    assert len(files(storage)) == 1


def test_a_merge_is_bounded_and_a_full_part_is_left_alone(storage):
    events, policy = write(storage, range(40)), Policy(most_bytes=8000, quiet=0, grace=0)
    settle(storage, policy)
    assert all(parquet.read_metadata(path).row_group(0).total_byte_size <= 8000 for path in files(storage))
    full = {path for path in files(storage) if path.name.endswith(parts.FULL)}
    events += write(storage, range(40, 50))
    settle(storage, policy)
    assert full and full < set(files(storage))
    assert stored(storage) == sorted(events, key=lambda event: event.id)


def test_a_compactor_that_is_told_to_stop_starts_nothing(storage):
    write(storage, range(4))
    compactor = Compactor(storage, AT_ONCE)
    compactor.stopping.set()
    assert not compactor.compact([FOLDER])


def test_readers_see_every_row_once_while_two_workers_compact(either_storage):
    storage, written, readings, is_over = either_storage, 0, 0, False

    def work():
        while not is_over:
            compact(storage, Policy(fan_in=3, grace=0))

    def read():
        nonlocal readings
        while not is_over:
            least = written
            assert least <= len(stored(storage)) <= written + 1
            readings += 1

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(job) for job in (work, work, read)]
        try:
            for number in itertools.count():
                write(storage, [number])
                written += 1
                if (number >= 60 and readings >= 15) or any(job.done() for job in jobs):
                    break
        finally:
            is_over = True
        for job in jobs:
            job.result()
    settle(storage)
    assert len(files(storage)) < 20
    assert ask(storage, "select count(*), count(distinct url) from pages") == [(written, written)]


def test_a_new_query_never_opens_a_replaced_part(either_storage):
    write(either_storage, range(4))
    replaced = files(either_storage)
    compact(either_storage)
    for path in replaced:
        path.write_bytes(b"as good as gone")
    assert ask(either_storage, "select count(url) from pages") == [(4,)]
