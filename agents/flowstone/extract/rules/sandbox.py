"""Tries a selector that is not trusted in a child process, before the worker runs it.

CSS and XPath run in C, where nothing can interrupt them, and a short expression can take years. The child
ends itself when its time is up, so the worker only ever runs what has been seen to finish on that page.
"""

import contextlib
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from turbohtml import Document, Element, Node

from flowstone.extract.limits import RuleError
from flowstone.extract.selectors import Hit, Selector
from flowstone.storage.child import Child, ChildDied, time_limit

SECONDS = 5.0
MAX_MEMORY = 2 << 30
MAX_STALLS = 3  # then the selector is refused untried, or a long crawl would pay for it on every page

# Up to three compounds with no pseudo-class or sibling search: these cannot backtrack far.
_COMPOUND = r"""(?:[\w.#-]|\[[\w-]+(?:[~^$*|]?=(?:[\w/-]+|"[^"\\]*"|'[^'\\]*'))?\])+"""
_PLAIN_CSS = re.compile(rf"{_COMPOUND}(?:(?: ?> ?| ){_COMPOUND}){{0,2}}")


def needs_sandbox(selector: Selector) -> bool:
    if selector.trusted or selector.kind in ("json", "jsonld"):
        return False
    plain = (
        selector.kind == "css"
        and len(selector.expression) < 200
        and _PLAIN_CSS.fullmatch(selector.expression)
    )
    return not plain or bool(selector.containing or selector.then_json)


class _Sandbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._document: Node | None = None
        self._positions: dict[Node, int] = {}
        self._stalls: Counter[Selector] = Counter()

    def try_in_sandbox(self, selector: Selector, scopes: Sequence[Hit]) -> None:
        nodes = [scope for scope in scopes if isinstance(scope, Element | Document)]
        with self._lock:
            pages = (list(each) for _, each in groupby(nodes, lambda node: [node, *node.ancestors][-1]))
            if all(self._stalls[selector] < MAX_STALLS and self._finishes(selector, each) for each in pages):
                return
            self._stalls[selector] += 1
        raise RuleError(
            f'the selector "{selector.expression[:100]}" takes more than {SECONDS:g} s or '
            f"{MAX_MEMORY >> 30} GiB on a page. Simplify it."
        )

    def _finishes(self, selector: Selector, nodes: Sequence[Node]) -> bool:
        if self._child is None or not self._child.is_alive:
            self._child, self._document = Child(__name__, max_memory=MAX_MEMORY), None
        document = [nodes[0], *nodes[0].ancestors][-1]
        is_new = document != self._document
        if is_new:
            self._document = document
            self._positions = {node: index for index, node in enumerate(_nodes(document))}
        request = (document if is_new else None, selector, [self._positions[n] for n in nodes], SECONDS)
        try:
            self._child.send(request)
            self._child.receive()
        except BaseException as error:  # After Ctrl-C too, or its late reply would vouch for the next one.
            self._child.close()
            if not isinstance(error, ChildDied):
                raise
        return self._child.is_alive


def _nodes(document: Node) -> list[Node]:
    return [document, *(node for node in document.descendants if isinstance(node, Element))]


def serve(requests: Iterator[tuple[Node | None, Selector, list[int], float]]) -> Iterator[None]:
    nodes: list[Node] = []
    for document, selector, positions, seconds in requests:
        nodes = nodes if document is None else _nodes(document)
        # The worker meets these errors itself.
        with time_limit(seconds), contextlib.suppress(ValueError, TypeError, re.error):
            for position in positions:
                selector.select(nodes[position])
        yield None


try_in_sandbox = _Sandbox().try_in_sandbox
