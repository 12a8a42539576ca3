"""`flowstone shell`: a Python prompt with a page at hand."""

import contextlib
import sys

from flowstone.cli.options import open_client
from flowstone.cli.rules import OnePage, takes_page
from flowstone.cli.text import inert

HELP = """  page.css("h1")   page.xpath("//a/@href")   page.find_by_text("Price")   page.text   page.json()
  An element has the same searches, and .text, .attrs, .selector and .find_similar().
  fetch(url) gets another page. Ctrl-D leaves."""


@takes_page
def shell(wanted: OnePage) -> None:
    """Try selectors on a page at a Python prompt. Code on standard input runs as a script."""
    import code
    import functools

    from flowstone.fetch import fetch

    with open_client() as client:
        page = wanted.call(client.open_page)
    names = {
        "page": page,
        "fetch": functools.partial(fetch, session=wanted.session, robots=not wanted.no_robots),
    }
    if not sys.stdin.isatty():
        _script(sys.stdin.read(), names)
        return
    with contextlib.suppress(ImportError):  # Windows has no readline
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    code.interact(f"page = {inert(repr(page))}\n{HELP}", local=names, exitmsg="")


def _script(text: str, names: dict[str, object]) -> None:
    """Shows the value of each expression, as the prompt would, and stops at the first error."""
    import ast
    import traceback

    try:
        exec(compile(ast.Interactive(ast.parse(text, "<stdin>").body), "<stdin>", "single"), names)
    except Exception as error:
        sys.exit(inert("".join(traceback.format_exception_only(error)).rstrip()))
