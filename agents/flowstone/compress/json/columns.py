"""Says in one line what a column holds: its range, or its values with their true counts."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from flowstone.compress.json.table import Cells, columns_of, kinds
from flowstone.compress.json.values import Number, Value, clipped, dotted

NAN = b"NaN"
RARE = 0.02
FEW = 8  # different values, which are all listed
MAX_NUMERIC_CODES = 24
MAX_CATEGORIES = 100  # or a tenth of the rows; with more, the column holds names or free text
MAX_DATES = 50
MAX_CATEGORY = 200
MAX_EXAMPLE = 40
MAX_TUPLE = 24


def described(name: str, cells: Cells, rows: int) -> Iterator[str]:
    """Further lines follow for what is inside the column's lists and maps."""
    lists = [value for value in cells.values() if isinstance(value, list)]
    maps = [value for value in cells.values() if isinstance(value, dict)]
    counts = tally(cells)
    numbers = Counter({value: count for value, count in counts.items() if isinstance(value, Number)})
    strings = Counter({value: count for value, count in counts.items() if isinstance(value, str)})
    facts = [
        _numbers(numbers, rows),
        _strings(strings, rows),
        *(f"{clipped(value, 5)} ×{counts[value]}" for value in (True, False, None) if value in counts),
        _sizes("lists", list(map(len, lists))),
        _sizes("objects", list(map(len, maps))),
        f"in {len(cells)} of {rows}" if len(cells) < rows and counts.keys() != {None} else "",
    ]
    yield f"{name}: {'; '.join(filter(None, facts))}"
    if is_tuples(lists):
        for place, column in enumerate(zip(*lists, strict=True)):
            yield from _inside(f"{name}[{place}]", list(column))
    else:
        yield from _inside(f"{name}[]", [item for items in lists for item in items])
    yield from _inside(f"{name}.*", [item for members in maps for item in members.values()])


def tally(cells: Cells) -> Counter[Value]:
    if kinds(cells) & {list, dict}:
        return Counter(value for value in cells.values() if not isinstance(value, list | dict))
    return Counter(cells.values())


def is_tuples(lists: list[list[Value]]) -> bool:
    """Whether a place has a meaning of its own, as in [longitude, latitude, depth]."""
    sizes = set(map(len, lists))
    return len(lists) > 2 and len(sizes) == 1 and 1 < min(sizes) <= MAX_TUPLE and _has_number(lists[-1])


def _has_number(items: list[Value]) -> bool:
    return any(isinstance(item, Number) for item in items)


def size(number: Number) -> tuple[float, int]:
    """Orders numbers, even the integers that are too long for a float to tell apart."""
    is_long = 15 < len(number) < 4000 and number.lstrip(b"-").isdigit()
    return float(number), int(number) if is_long else 0


def _inside(name: str, items: list[Value]) -> Iterator[str]:
    if items:
        for path, cells in columns_of(dict(enumerate(items))).items():
            yield from described(f"{name}.{dotted(path)}" if path else name, cells, len(items))


def _numbers(counts: Counter[Number], rows: int) -> str:
    if len(counts) <= 2 or (len(counts) <= FEW and counts.total() >= 4 * len(counts)):
        return _counted(list(counts.items()))
    ordered = [number for number in counts if number != NAN]
    text = f"{min(ordered, key=size).decode()} to {max(ordered, key=size).decode()}"
    if len(counts) <= MAX_NUMERIC_CODES and (rare := _rare(list(counts.items()), rows)):
        text += f", rare: {_counted(rare)}"
    return text + (f"; NaN ×{counts[NAN]}" if len(ordered) < len(counts) else "")


def _strings(counts: Counter[str], rows: int) -> str:
    ranked: list[tuple[Value, int]] = list(counts.most_common())
    repeats, are_dates = 2 * len(counts) <= rows, _are_dates(counts)
    most = MAX_DATES if are_dates else max(MAX_CATEGORIES, rows // 10)
    is_short = sum(map(len, counts)) <= FEW * (20 if repeats else 5)
    if len(counts) == 1 or is_short or (repeats and len(counts) <= most and _rare(ranked, rows)):
        return _counted(ranked)
    if are_dates:
        return f"{min(counts)} to {max(counts)}"
    common = [pair for pair in ranked[:3] if pair[1] > max(2, RARE * rows)]
    example = f", most often {_counted(common, MAX_EXAMPLE)}" if common else ""
    return f"{len(counts)} different strings{example}"


def _are_dates(counts: Counter[str]) -> bool:
    return all(len(text) < 40 and text[:4].isdigit() and text[4:5] == "-" for text in counts)


def _rare(pairs: list[tuple[Value, int]], rows: int) -> list[tuple[Value, int]]:
    return [pair for pair in pairs if pair[1] < RARE * rows]


def _counted(pairs: list[tuple[Value, int]], longest: int = MAX_CATEGORY) -> str:
    groups = []
    for count, group in groupby(sorted(pairs, key=lambda pair: -pair[1]), key=lambda pair: pair[1]):
        values = [clipped(value, longest) for value, _ in group]
        groups.append(f"{', '.join(values)} ×{count}{' each' if len(values) > 1 else ''}")
    return "; ".join(groups)


def _sizes(kind: str, sizes: list[int]) -> str:
    if not sizes:
        return ""
    return f"{kind} of {min(sizes)}" + (f" to {max(sizes)}" if max(sizes) > min(sizes) else "")
