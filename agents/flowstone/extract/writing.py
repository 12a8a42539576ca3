"""Writes short selectors for given elements, preferring names that outlive a redesign."""

import re
from collections.abc import Iterator, Mapping, Sequence

from turbohtml import Element, Node

from flowstone.content.parse import children_of, lineage, parent_of
from flowstone.extract.selectors import MAX_LENGTH, Selector, kind_of
from flowstone.extract.similar import classes_of

_NAME = re.compile(r"[^\W\d][\w-]*")
_HASHED = re.compile(r"^(css|sc|jsx|svelte)-|^_|\d[a-zA-Z]+\d|[a-z]\d+[a-zA-Z]|[A-Z]{2}[a-z]+[A-Z]")
_UTILITY = re.compile(
    r"(col|[mp][trblxyse]?|[wh]|d|bg|text|font|gap|flex|grid|items|justify|border|rounded|shadow)-.*"
    r"|flex|grid|block|relative|border|rounded|shadow|col"
)
_MARKERS = ("itemprop", "data-testid", "data-test", "role", "rel", "name", "property")
_MAX_TRIES = 600
_MAX_BRANCHES = 6
_MAX_PRICED = 12


def meaningful(element: Element) -> list[str]:
    """The classes that a person chose to say what the element is."""
    return [
        name
        for name in classes_of(element)
        if _NAME.fullmatch(name) and not _HASHED.search(name) and not _UTILITY.fullmatch(name)
    ]


def _tag(element: Element) -> str:
    return element.tag if _NAME.fullmatch(element.tag) else "*"


def _steps(element: Element) -> list[tuple[float, str]]:
    """Ways to name one element, each with a cost that grows with its chance of breaking."""
    tag, good = _tag(element), meaningful(element)[:4]
    steps = [(1.0, f"{tag}.{name}") for name in good]
    steps.append((2.5 if tag in ("div", "span", "*") else 1.5, tag))
    for name in _MARKERS:
        if re.fullmatch(r"[\w:-]+", value := element.attr(name) or ""):
            steps.append((0.6 if name == "itemprop" else 1.2, f'{tag}[{name}="{value}"]'))
    own = element.attr("id") or ""
    if _NAME.fullmatch(own) and not re.search(r"\d\d", own):
        steps.append((1.1, f"#{own}"))
    if len(good) > 1:
        steps.append((2.0, ".".join([tag, *good])))
    rest = [n for n in classes_of(element) if n not in good and _NAME.fullmatch(n)]
    steps += [(4.0, f"{tag}.{name}") for name in rest[:3]]
    data = [n for n in element.attrs if n.startswith("data-") and _NAME.fullmatch(n)]
    steps += [(3.0, f"{tag}[{name}]") for name in data[:2] if not _HASHED.search(name)]
    return sorted(steps)


def _placed(element: Element) -> str:
    before = [n for n in element.previous_siblings if isinstance(n, Element)]
    return f"{_tag(element)}:nth-of-type({1 + sum(n.tag == element.tag for n in before)})"


def _candidates(element: Element, scope: Element | None) -> Iterator[tuple[float, str]]:
    own = [*_steps(element), (5.0, _placed(element))]
    if scope is None:
        inner = [n for child in children_of(element)[:4] for n in (child, *children_of(child)[:2])]
        marks = dict.fromkeys(_steps(node)[0][1] for node in inner)
        own += [(own[0][0] + 2.2, f"{own[0][1]}:has({m})") for m in marks if m[0] != "#"]
        if element.tag == "tr":
            # Header and total rows have other cells, or fewer.
            own.append((4.5, f"tr:has(> td:nth-child({len(children_of(element))}))"))
    yield from own
    above = lineage(element)[1:]
    between = " > "
    for depth, ancestor in enumerate(above[: above.index(scope) + 1] if scope else above[:8]):
        names = [*_steps(ancestor)[:4], (6.0, _placed(ancestor))]
        for price, name in [(2.0, ":scope")] if ancestor == scope else names:
            for cost, step in own:
                yield price + cost + depth * 0.4, f"{name}{between}{step}"
                if depth:
                    yield price + cost + depth * 0.2 + 0.1, f"{name} {step}"
        between = f" > {_tag(ancestor)}{between}"


def _ranked(elements: Sequence[Element], scope: Element | None = None) -> list[str]:
    found = sorted({pair for element in elements for pair in _candidates(element, scope)})
    return list(dict.fromkeys(selector for _, selector in found))[:_MAX_TRIES]


def selector_for(root: Element, members: Sequence[Element]) -> str:
    """A selector for these elements and no others, with as few branches as will do."""
    wanted, missing = set(members), list(members)
    branches: list[str] = []
    while missing and len(branches) < _MAX_BRANCHES:
        left = set(missing)
        best, covered = missing[0].css_path(), {missing[0]}
        gain = 0
        for selector in _ranked(missing[:1]):
            matched = set(root.select(selector))
            if matched <= wanted and len(matched & left) > gain:
                best, covered, gain = selector, matched, len(matched & left)
                if left <= matched:
                    break
        branches.append(best)
        missing = [member for member in missing if member not in covered]
    if not missing and len(branches) <= 3:
        return ", ".join(branches)

    # A list of positions would fit this page alone, so a near miss that generalises is better.
    def fit(selector: str) -> float:
        matched = set(root.select(selector))
        return len(matched & wanted) / len(matched | wanted)

    return max([*_ranked(members[:1]), ", ".join(branches[:3])], key=fit)


def priced(element: Element, root: Node) -> list[tuple[float, str]]:
    """A few selectors whose first match it is, with their costs. One that matches more may slip."""
    found: list[tuple[float, str]] = []
    for cost, css in sorted(set(_candidates(element, None)))[:_MAX_TRIES]:
        if ":has(" not in css and root.select_one(css) == element:
            is_bare = not re.search(r"[.#\[]|\bh1\b|^title$", css)
            found.append((cost + 3 * is_bare + 1.5 * (len(root.select(css)) > 1), css))
            if len(found) == _MAX_PRICED:
                break
    return sorted(found)[:4] or [(12.0, element.css_path())]


def xpath_to(css: str) -> str | None:
    """For a selector of one tag with a class or an id."""
    if not (parts := re.fullmatch(r"(\w*)(?:([.#])([\w-]+))?", css)):
        return None
    tests = {
        ".": f"[contains(concat(' ', @class, ' '), ' {parts[3]} ')]",
        "#": f"[@id='{parts[3]}']",
        None: "",
    }
    return f"//{parts[1] or '*'}{tests[parts[2]]}"


def by_label(element: Element) -> Iterator[str]:
    """An XPath from the short text just before it, which holds where rows come and go."""
    down = ""
    for node in lineage(element, 3):
        if (label := next((n for n in node.previous_siblings if isinstance(n, Element)), None)) is not None:
            text = " ".join(re.split(r"[ \t\r\n]+", label.text)).strip(" ")
            is_marked = label.tag in ("dt", "th", "label") or text.endswith(":")
            if is_marked and re.fullmatch(r"[^\d\"]{2,40}", text):
                yield f'.//{_tag(label)}[normalize-space()="{text}"]/following-sibling::*[1]{down}'
            return
        down = f"/{_tag(node)}[1]{down}"


def selector_across(targets: Mapping[Node, Sequence[Element]], *, many: bool) -> str | None:
    """The selector that finds just their targets in the most of the scopes that have any."""
    wanted = {scope: list(own[: None if many else 1]) for scope, own in targets.items() if own}
    scope, members = next(iter(wanted.items()))
    inside = scope if isinstance(scope, Element) else None
    path = lineage(members[0])
    path = path[: path.index(inside)] if inside else path[:-1]
    start = ":scope" if inside else "html"
    ranked = _ranked(members[:1], inside)
    options = [each for each in ranked if ":nth" not in each]
    options += [] if many else by_label(members[0])
    options += [each for each in ranked if ":nth" in each]
    if many and (root := scope.select_one("html")) is not None:
        options.append(selector_for(root, members))
    options.append(" > ".join([start, *map(_placed, reversed(path))]))
    if many and not inside:
        options.append(", ".join(member.css_path() for member in members))

    def fit(expression: str) -> float:
        selector = Selector(kind_of(expression), expression)
        pairs = ((set(selector.select(each)), set(own)) for each, own in wanted.items())
        return sum(len(got & own) / len(got | own) if many else got == own for got, own in pairs) / len(
            wanted
        )

    best, most = None, 0.49
    for option in options:
        if len(option) <= MAX_LENGTH and most < 1 and (share := fit(option)) > most:
            best, most = option, share
    return best


def selector_within(
    item: Element, model: Element, targets: Mapping[Element, Sequence[Element]], *, many: bool
) -> dict[str, str]:
    """How a field finds `model` in `item`, and in each other item its own targets."""
    if model == item:
        return {"xpath": "."}
    if item not in lineage(model):
        return {"xpath": _sibling_path(item, model)}

    def found(scope: Element, selector: str) -> list[Element]:
        return scope.select(selector)[: None if many else 1]

    wanted = {scope: list(own[: None if many else 1]) for scope, own in targets.items()}
    if not many:
        wanted[item] = [model]
    path = lineage(model)
    exact = " > ".join([":scope", *map(_placed, reversed(path[: path.index(item)]))])
    best, most = exact, -1
    for selector in (*_ranked([model], item), exact):
        if found(item, selector) == wanted[item]:
            right = sum(found(scope, selector) == own for scope, own in wanted.items())
            if right > most:
                best, most = selector, right
            if right == len(wanted):
                break
    return {"selector": best}


def _sibling_path(item: Element, model: Element) -> str:
    """The way to an element in the next sibling, as from a `dt` to its `dd`."""
    path = lineage(model)
    top = next(node for node in path if parent_of(node) == parent_of(item))
    start = f"following-sibling::*[1][self::{_tag(top)}]"
    if model != top and (names := meaningful(model)):
        return f"{start}//{_tag(model)}[contains(@class, '{names[0]}')]"
    steps = [_placed(node) for node in reversed(path[: path.index(top)])]
    return "/".join([start, *(re.sub(r":nth-of-type\((\d+)\)", r"[\1]", s) for s in steps)])
