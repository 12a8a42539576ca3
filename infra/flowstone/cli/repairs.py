"""Offers what healing found as a diff of the user's rule file."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from flowstone.cli.text import say
from flowstone.extract.healing import repaired
from flowstone.extract.rules.load import load_rules, rule_files
from flowstone.storage.text import read_text


def offer(paths: Sequence[Path], name: str, repairs: Mapping[str, str]) -> None:
    for file in (file for path in paths for file in rule_files(path) if file.is_file()):  # not a pipe
        if load_rules([file])[0].name == name and (diff := repaired(read_text(file), str(file), repairs)):
            say(f"To repair {name}:\n{shown(diff)}")
            say(f"To write that: flowstone rules accept {shlex.quote(str(file))}")


def shown(diff: str) -> str:
    return diff.replace("\r\n", "\n").expandtabs(4).rstrip("\n")
