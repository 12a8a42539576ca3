"""Workers that share nothing but Kafka and a real S3 server."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from pathlib import Path

import psutil
import pytest
from libzim.reader import Archive
from pyarrow import fs
from tests.support.command import Flowstone, eventually, members
from tests.support.ports import free_ports
from tests.support.site import Reply, Site

from flowstone.events.errors import InputError
from flowstone.settings import Settings

WEED = Path(__file__).parents[2] / ".tools/seaweedfs/bin/weed"
KEY, SECRET = "flowstone", "spring-tide-4711"
WIDTH, CONCURRENCY = 12, 3
HANG = 180  # seconds


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A server with one bucket, named in the AWS variables."""
    if not WEED.exists():
        give_up = pytest.fail if os.getenv("CI") else pytest.skip
        give_up("SeaweedFS is missing: `make tools` needs micromamba.")
    folder = tmp_path_factory.mktemp("s3")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [WEED, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def is_listening():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            eventually(is_listening)
            sockets = psutil.Process(server.pid).net_connections()
            assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
            endpoint = variables["AWS_ENDPOINT_URL"]
            store = fs.S3FileSystem(
                endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
            )
            store.create_dir("crawls")
            yield store
        finally:
            server.kill()
            server.wait()


class Tides:
    """A site that grows until it is told to end, and knows how many requests it had at once."""

    def __init__(self):
        self.most, self.served, self.ending = 0, 0, False
        self._open, self._lock = 0, threading.Lock()
        self.pages = {0: range(1, WIDTH + 1)}  # each with its links

    def __call__(self, request):
        if not (name := request.path[1:] or "0").isdigit():
            return Reply(status=404)
        with self._lock:
            self._open += 1
            self.most = max(self.most, self._open)
        time.sleep(0.4)
        with self._lock:
            self._open -= 1
            self.served += 1
            links = self.pages.setdefault(int(name), [] if self.ending else [int(name) + WIDTH])
        return f"<title>{name}</title><p>High water.</p>" + "".join(f'<a href="/{n}">next</a>' for n in links)


@pytest.fixture
def machine(s3, settings, tmp_path):
    """Makes homes that have only the broker and the bucket in common."""

    def machine(name, storage=f"s3://crawls/{settings.prefix}"):
        (tmp_path / name).mkdir()
        return Flowstone(tmp_path / name, broker=settings.broker, prefix=settings.prefix, storage=storage)

    return machine


@pytest.mark.long
def test_workers_join_and_die_while_a_crawl_on_s3_loses_nothing(machine, settings, tmp_path):
    tides, user = Tides(), machine("user")
    with contextlib.ExitStack() as stack:

        def start(flowstone, *arguments, **pipes):
            process = stack.enter_context(flowstone.start(*arguments, start_new_session=True, **pipes))
            stack.callback(process.kill)
            return process

        def worker(name, roles):
            return start(machine(name), "worker", "--allow-private", "--roles", roles, stderr=None)

        site = stack.enter_context(Site({"*": tides}))
        doomed = [worker("a", "frontier,memory,fetch"), worker("b", "derive,sink")]
        flags = ("--no-worker", "--render", "never", "--concurrency", CONCURRENCY, "--json")
        crawl = start(user, "crawl", site.url(), *flags, "-o", "tides.zim")
        eventually(lambda: tides.served >= 3 or crawl.poll() is not None, HANG)
        assert crawl.poll() is None, crawl.communicate()
        worker("c", "frontier,memory,fetch,derive,sink")
        eventually(lambda: members(settings, "fetch") == 2 and members(settings, "sink") == 2, HANG)
        joined = tides.served
        eventually(lambda: tides.served > joined, HANG)
        for process in doomed:
            process.kill()
        tides.ending = True
        assert crawl.poll() is None
        out, err = crawl.communicate(timeout=HANG)
    assert crawl.returncode == 0, err
    linked = sorted({0}.union(*tides.pages.values()))
    assert json.loads(out)["pages"] == len(linked)
    assert 1 < tides.most <= CONCURRENCY
    answer = machine("analyst").run("query", "select title from pages", "--format", "csv").stdout
    assert sorted(map(int, answer.split()[1:])) == linked
    archive = Archive(user.folder / "tides.zim")
    assert archive.check()
    assert all(archive.has_entry_by_title(str(number)) for number in linked)
    assert list(tmp_path.rglob("*.parquet")) == []


@pytest.mark.parametrize(
    ("storage", "secret", "cause"),
    [("s3://crawls/x", "wrong-4711", "SIGNATURE"), ("s3://missing/x", SECRET, "bucket")],
)
def test_worker_refuses_storage_that_it_cannot_use(machine, storage, secret, cause):
    flowstone = machine("worker", storage)
    flowstone.env["AWS_SECRET_ACCESS_KEY"] = secret
    [line] = flowstone.run("worker", "--roles", "derive", status=1).stderr.splitlines()
    assert storage in line and cause in line and "4711" not in line


@pytest.mark.parametrize("storage", ["s3://key:47/11@crawls/x", "s3://crawls/x?secret_key=47/11"])
def test_keys_in_the_storage_url_are_refused_unrepeated(storage):
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID") as caught:
        Settings.load(storage=storage)
    assert "47/11" not in str(caught.value)
