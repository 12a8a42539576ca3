"""How many pages a second one frontier schedules, with no network: `python -m tests.benchmarks.hosts`."""

import time
from unittest import mock

from tests.support.simulation import Simulation, star

from flowstone.events.facts import Page
from flowstone.frontier.machine import Frontier

PAGES = 20_000


def rate(hosts):
    spent = 0

    def timed(method):
        def call(*arguments):
            nonlocal spent
            began = time.perf_counter()
            try:
                return method(*arguments)
            finally:
                spent += time.perf_counter() - began

        return call

    names = [f"//host{number}.test" for number in range(hosts)]
    site = {url: answer for name in names for url, answer in star(PAGES // hosts - 1, name).items()}
    with mock.patch.multiple(Frontier, handle=timed(Frontier.handle), settle=timed(Frontier.settle)):
        run = Simulation(site).start(*(f"{name}/" for name in names)).run()
    assert len(run.of(Page)) == PAGES
    return PAGES / spent


if __name__ == "__main__":
    for count in 1, 100, 2000:
        print(f"{count:,} hosts: {rate(count):,.0f} pages a second", flush=True)
