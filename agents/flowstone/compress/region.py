"""Finds the part of a page that holds its content."""

import copy

from turbohtml import Document, Element


def main_region(document: Document) -> tuple[Element, str]:
    found = document.select_one("main, [role=main]") or document.select_one("body") or Element("body")
    return copy.deepcopy(found).remove("script, style, nav, template, svg"), ""
