"""Runs a rule on saved pages as `rules run` does, in a home of its own."""

import tempfile
from dataclasses import replace
from pathlib import Path

from flowstone.client.rules import run_rules
from flowstone.fetch.page import Page
from flowstone.settings import Settings

ORIGIN = "http://shop.test"


class Home(tempfile.TemporaryDirectory):
    def __enter__(self):
        self._runs = 0
        return self

    def run(self, rule, *pages):
        """Each page's rows. No two runs have a file name in common."""
        self._runs += 1
        folder = Path(self.name, f"run{self._runs}")
        folder.mkdir()
        files = [folder / f"{self._runs}-{number}.html" for number in range(len(pages))]
        for file, page in zip(files, pages, strict=True):
            file.write_text(page, "utf-8-sig")
        rows = self._rows(rule, files)
        return [[row for row in rows if row["_url"] == file.as_uri()] for file in files]

    def run_site(self, rule, pages):
        """The rows of pages that were fetched, given by path."""
        return self._rows(
            rule, [Page(ORIGIN + path, html.encode(), charset="utf-8") for path, html in pages.items()]
        )

    def _rows(self, rule, sources):
        return run_rules(
            replace(Settings.load(), home=Path(self.name), storage=self.name), rule, *sources
        ).rows
