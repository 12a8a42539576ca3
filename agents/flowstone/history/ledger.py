"""What the `crawls` topic says of each crawl. The log is asked, because the tables may lag or be gone."""

from dataclasses import dataclass, field

from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished, CrawlReplayed, CrawlStarted
from flowstone.streams.client import Client

# A crawl's id, its round, and the id of a replay. Each such job ends in one `crawl_finished`.
Job = tuple[str, int, str | None]


@dataclass
class Ledger:
    begun: set[Job] = field(default_factory=set)
    ended: dict[Job, CrawlFinished] = field(default_factory=dict)
    fetched: dict[Job, CrawlFetched] = field(default_factory=dict)  # without replays
    deleted: dict[str, CrawlDeleted] = field(default_factory=dict)

    @classmethod
    async def read(cls, client: Client) -> "Ledger":
        ledger = cls()
        async for event in client.events(["crawls"], follow=False):
            match event:
                case CrawlStarted():
                    ledger.begun.add((event.crawl_id, event.round, None))
                case CrawlReplayed():
                    ledger.begun.add((event.crawl_id, event.round, event.replay))
                case CrawlFetched():
                    ledger.begun.add((event.crawl_id, event.round, None))
                    ledger.fetched[event.crawl_id, event.round, None] = event
                case CrawlFinished():
                    ledger.ended[event.crawl_id, event.round, event.replay] = event
                case CrawlDeleted():
                    ledger.deleted[event.crawl_id] = event
        return ledger

    @property
    def crawls(self) -> set[str]:
        """Those that are not deleted."""
        return {crawl_id for crawl_id, _, _ in (*self.begun, *self.ended)} - self.deleted.keys()

    @property
    def unfinished(self) -> set[str]:
        """Running, paused, being continued or being replayed."""
        return {crawl_id for crawl_id, _, _ in self.begun - self.ended.keys()} - self.deleted.keys()

    @property
    def void(self) -> set[str]:
        """Deleted or cancelled, so that their ids cannot be used again."""
        return {*self.deleted, *(end.crawl_id for end in self.ended.values() if end.state == "abandoned")}

    def finished_before(self, time: float) -> set[str]:
        later = {end.crawl_id for end in self.ended.values() if end.at >= time and not end.replay}
        return self.crawls - self.unfinished - later

    def series(self) -> dict[frozenset[str], list[str]]:
        """For each set of seeds, the crawls that have results and were not deleted, oldest first."""
        found: dict[frozenset[str], dict[str, None]] = {
            frozenset(f.series): {} for f in self.fetched.values()
        }
        for job, end in sorted(self.ended.items(), key=lambda item: (item[1].at, item[1].id)):
            if end.has_results and job in self.fetched and end.crawl_id not in self.deleted:
                found[frozenset(self.fetched[job].series)][end.crawl_id] = None
        return {urls: list(crawl_ids) for urls, crawl_ids in found.items()}
