import re
from pathlib import Path

from flowstone.cli.reference import reference

ROOT = Path(__file__).parents[2]


def test_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == reference(), "run: make docs"


def test_readme_lists_every_page_of_the_manual():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
