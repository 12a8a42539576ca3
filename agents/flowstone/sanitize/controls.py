"""A control that only a script could work must not look alive. Those that were rebuilt are left alone."""

from turbohtml import Document, Element

MAX_LABEL = 3  # words; a longer one is text to be read, such as a question

_BUTTONS = """button, input:is([type=button i], [type=submit i], [type=image i], [type=search i], [name=q]),
    select, [role=search] input, [role=button], [role=tab], [data-fs-dead],
    a[href^='javascript:' i], a[href='#'][onclick]"""
_ALIVE = """[data-fs-control], select:has([data-fs]), [popovertarget], [commandfor], summary, label,
    [type=reset i], [type=checkbox i], [type=radio i], [type=hidden i], form[method=dialog i] *,
    a[href]:not([href='#'], [href^='javascript:' i])"""
_NAMES_A_PANEL = "[aria-controls], [aria-expanded], [role=tab]"


def disable(document: Document) -> None:
    """Call it before the page is cleaned, while it has its handlers."""
    dead = [each for each in document.select(_BUTTONS) if not _may_work(each)]
    for control in dead:
        words = len(control.text.split())
        is_field = control.tag in ("input", "select")
        style = "cursor:default!important"
        if not (is_field or any(map(str.isalnum, control.text)) or control.select_one("img, svg text")):
            style = "visibility:hidden!important" if control.matches("button, a, [role=button]") else style
        elif is_field or (words <= MAX_LABEL and control.matches(f"button:not({_NAMES_A_PANEL})")):
            style += ";opacity:.5"
        if control.tag in ("button", "input", "select"):
            control.attrs["disabled"] = ""
        for name in ("role", "tabindex", "aria-expanded", "data-fs-dead", *["href"] * (control.tag == "a")):
            control.attrs.pop(name, None)
        control.attrs["style"] = f"{control.attr('style') or ''};{style}".lstrip(";")


def _may_work(control: Element) -> bool:
    if control.matches(_ALIVE) or control.select_one("a[href], label, input, summary"):
        return True
    if any(
        isinstance(each, Element) and each.matches("a[href], label, summary") for each in control.ancestors
    ):
        return True
    # A stylesheet may open the menu beside it, on hover or on focus.
    beside = next((each for each in control.next_siblings if isinstance(each, Element)), None)
    is_menu = beside is not None and control.tag != "input" and beside.select_one("a[href]") is not None
    return is_menu and any(map(str.isalnum, control.text))
