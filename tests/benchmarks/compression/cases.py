"""The benchmark's inputs, each with a check of what is still visible in its compressed form."""

import ast
import csv
import gzip
import json
import re
import sysconfig
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support.json_tables import decoded, exact

ERROR_LEVELS = {"error", "fatal", "severe", "critical"}
MAX_CATEGORIES = 100


@dataclass
class Case:
    text: str
    # From the output to {measure: (kept, out of)}.
    score: Callable[[str], dict[str, tuple[float, int]]]
    query: str | None = None
    lossless: bool = False


def read(path):
    return path.read_bytes().decode()


def json_cases(data):
    for path in sorted(data.glob("compression/json/*.json")):
        yield Case(read(path), partial(score_json, read(path)))


def score_json(text, output):
    columns = defaultdict(list)
    collect(exact(text), (), columns)
    numbers = set(map(float, re.findall(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", output)))
    extremes, rare = [], []
    for values in columns.values():
        if found := [float(value) for value in values if isinstance(value, bytes)]:
            extremes += [min(found) in numbers, max(found) in numbers]
        counts = Counter(value for value in values if isinstance(value, str))
        if len(counts) <= min(MAX_CATEGORIES, len(values) / 2):
            rare += [value in output for value, count in counts.items() if count < 0.02 * len(values)]
    return {"extremes": share(extremes), "rare categories": share(rare)}


def collect(value, path, columns):
    if isinstance(value, dict):
        for key, member in value.items():
            collect(member, (*path, key), columns)
    elif isinstance(value, list):
        for item in value:
            collect(item, path, columns)
    else:
        columns[path].append(value)


def lossless_cases(data):
    for path in sorted(data.glob("compression/json/*.json")):
        yield Case(read(path), partial(score_lossless, read(path)), lossless=True)


def score_lossless(text, output):
    return {"files decoded to the same data": share([decoded(output) == exact(text)])}


def log_cases(data):
    for path in sorted(data.glob("compression/logs/*.log")):
        yield Case(read(path), partial(score_log, path))


def score_log(path, output):
    messages, errors = defaultdict(set), set()
    labels = csv.DictReader(read(path.with_suffix(".lines.csv")).splitlines())
    for line, label in zip(read(path).splitlines(), labels, strict=True):
        messages[label["EventId"]].add(line[int(label["ContentOffset"]) :].strip())
        if label["Level"].lower() in ERROR_LEVELS:
            errors.add(label["EventId"])
    kept = {event: any(message in output for message in found) for event, found in messages.items()}
    return {"templates": share(kept.values()), "error templates": share(map(kept.get, errors))}


def python_cases(data):
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        if not path.name.startswith("_sysconfigdata"):
            yield Case(read(path), partial(score_python, read(path)))


def score_python(text, output):
    wanted = signatures(text)
    try:
        return {"signatures": ((signatures(output) & wanted).total(), wanted.total()), "parse": (1, 1)}
    except SyntaxError:
        named = sum(count for (name, *_), count in wanted.items() if f"def {name}(" in output)
        return {"signatures": (named, wanted.total()), "parse": (0, 1)}


def signatures(text):
    return Counter(
        (node.name, ast.dump(node.args), node.returns and ast.dump(node.returns))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    )


def prose_cases(data):
    for path in sorted(data.glob("compression/prose/*.jsonl")):
        for row in map(json.loads, path.read_bytes().splitlines()):
            yield Case(row["context"], partial(score_prose, row["answers"]), query=row["question"])


def score_prose(answers, output):
    return {"answers": share([any(answer in output for answer in answers)])}


def article_cases(data):
    for key, truth in json.loads(read(data / "articles/ground-truth.json")).items():
        html = gzip.decompress((data / f"articles/html/{key}.html.gz").read_bytes()).decode()
        yield Case(html, partial(score_article, truth["articleBody"]))


def score_article(truth, output):
    wanted, found = shingles(truth), shingles(output)
    both = (wanted & found).total()
    return {"precision": (both / (found.total() or 1), 1), "recall": (both / (wanted.total() or 1), 1)}


def shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(len(words) - 3, 1)))


def share(flags):
    flags = list(flags)
    return sum(flags), len(flags)


ROWS = {
    "json": json_cases,
    "lossless": lossless_cases,
    "logs": log_cases,
    "python": python_cases,
    "prose": prose_cases,
    "articles": article_cases,
}
