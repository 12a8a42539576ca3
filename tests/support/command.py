"""Runs the installed `flowstone` command in a home of its own, as a user would."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import psutil

from flowstone.streams.cluster import Cluster

EXECUTABLE = str(Path(sys.executable).with_name("flowstone"))
KEPT = ("FLOWSTONE_CACHE", "FLOWSTONE_CHROMIUM", "FLOWSTONE_KAFKA_MIRROR", "FLOWSTONE_KAFKA_HOME")


class Flowstone:
    def __init__(self, folder, **variables):
        self.folder, self.home = folder, folder / "home"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("FLOWSTONE_") or k in KEPT}
        self.env |= {"FLOWSTONE_HOME": str(self.home), "FLOWSTONE_PARTITIONS": "2"}
        self.env |= {f"FLOWSTONE_{name.upper()}": str(value) for name, value in variables.items()}

    def start(self, *arguments, **more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | more
        command = [EXECUTABLE, *map(str, arguments)]
        return subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **pipes)

    def run(self, *arguments, status=0, stdin=""):
        with self.start(*arguments, stdin=subprocess.PIPE) as process:
            try:
                out, err = process.communicate(stdin, timeout=180)
            finally:
                process.kill()
        assert process.returncode == status, f"{out}\n{err}\n{self.logs()}"
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def crawl(self, *arguments, status=0):
        """The summary that --json prints."""
        return json.loads(self.run("crawl", *arguments, "--json", status=status).stdout)

    def rows(self, sql, *parameters):
        """Through flowstone.duckdb, as any read-only client."""
        with duckdb.connect(self.home / "flowstone.duckdb", read_only=True) as database:
            return database.execute(sql, parameters).fetchall()

    def logs(self):
        return "\n".join(log.read_text()[-3000:] for log in self.home.glob("run/workers-*/*.log"))

    def processes(self):
        """Those that name this home on their command line."""
        found = psutil.process_iter(["cmdline"])
        return [p for p in found if any(str(self.home) in word for word in p.info["cmdline"] or ())]

    def neighbour(self, folder):
        """Another home, which has been given the address and the login of this one's broker."""
        login = {"kafka_protocol": "SASL_PLAINTEXT", "kafka_user": self.login["KAFKA_SASL_PLAIN_USERNAME"]}
        login["kafka_password"] = self.login["KAFKA_SASL_PLAIN_PASSWORD"]
        return Flowstone(folder, broker=self.broker, **login)


def members(settings, role):
    """How many workers share the role's partitions. 0 while they rebalance."""

    async def ask():
        cluster = Cluster(settings)
        async with cluster.admin() as admin:
            [answer] = await admin.describe_consumer_groups([cluster.name(role)])
        _, _, state, _, _, found, *_ = answer.groups[0]
        return len(found) if state == "Stable" else 0

    return asyncio.run(ask())


def eventually(check, seconds=60):
    """Waits for a true value. The limit is for a hang, and is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
