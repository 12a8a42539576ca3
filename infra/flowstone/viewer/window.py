"""Shows a viewer in a native window, which never leaves the archive: other sites open in the browser.

pywebview has no way to refuse a navigation, so the toolkit is asked directly. Hence only GTK and Qt.
"""

import os
import sys
import threading
import webbrowser
from importlib import import_module, util
from typing import Any, Literal

from flowstone.events.errors import FlowstoneError

Toolkit = Literal["gtk", "qt"]

_HANDED_OVER = ("http://", "https://", "mailto:")


def toolkit() -> Toolkit:
    """The toolkit to use. Raises with the cure if no window can be shown."""
    if not util.find_spec("webview"):
        raise FlowstoneError("--window needs an extra: pip install 'flowstone[window]'")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise FlowstoneError("--window needs a display, and DISPLAY is not set. Leave it out to only serve.")
    cause: Exception | None = None
    names: tuple[Toolkit, ...] = ("gtk", "qt")
    for name in names:
        try:
            import_module(f"webview.platforms.{name}")
        except (ImportError, ValueError) as error:  # ValueError: GTK is there, but not its WebKit
            cause = error
        else:
            return name
    raise FlowstoneError(f"--window needs Qt or GTK ({cause}): pip install 'pywebview[qt6]'")


def admit(home: str, url: str, clicked: bool) -> bool:
    """Whether the window may load `url`. A web or mail link that was clicked goes to the browser instead."""
    if url.startswith(home) or url in ("about:blank", "about:srcdoc"):
        return True
    if clicked and url.startswith(_HANDED_OVER):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    return False


def show(gui: Toolkit, title: str, home: str) -> None:
    """Returns when the window is closed."""
    import webview

    webview.settings["ALLOW_DOWNLOADS"] = True
    webview.settings["ALLOW_FILE_URLS"] = False
    webview.settings["OPEN_EXTERNAL_LINKS_IN_BROWSER"] = False  # it would hand over any scheme
    backend: Any = import_module(f"webview.platforms.{gui}")
    # Pages get no bridge to Python. Their policy would refuse its script, noisily, on every load.
    backend.inject_pywebview = lambda *_: None
    window: Any = webview.create_window(title, home, width=1200, height=800, text_select=True, zoomable=True)
    failures: list[Exception] = []

    def confine() -> None:
        try:
            view = backend.BrowserView.instances[window.uid].webview
            (_confine_gtk if gui == "gtk" else _confine_qt)(window.native, view, home)
        except Exception as error:  # pywebview would log it, and show the window unguarded
            failures.append(error)
            window.events.shown += lambda: window.destroy()

    window.events.before_show += confine
    webview.start(gui=gui)
    if failures:
        raise FlowstoneError(f"This toolkit cannot guard links ({failures[0]}): pip install 'pywebview[qt6]'")


def _confine_gtk(native: Any, view: Any, home: str) -> None:
    gtk, webkit = import_module("gi.repository.Gtk"), import_module("gi.repository.WebKit2")

    def decide(_view: Any, decision: Any, kind: Any) -> bool:
        if kind == webkit.PolicyDecisionType.RESPONSE:
            return False
        action = decision.get_navigation_action()
        clicked = action.get_navigation_type() == webkit.NavigationType.LINK_CLICKED
        if admit(home, action.get_request().get_uri(), clicked):
            return False
        decision.ignore()
        return True

    view.connect("decide-policy", decide)
    native.add_accel_group(keys := gtk.AccelGroup())
    keys.connect(*gtk.accelerator_parse("<Alt>Left"), 0, lambda *_: view.go_back())
    keys.connect(*gtk.accelerator_parse("<Alt>Right"), 0, lambda *_: view.go_forward())


def _confine_qt(native: Any, view: Any, home: str) -> None:
    def decide(request: Any) -> None:
        clicked = request.navigationType() == request.NavigationType.LinkClickedNavigation
        if not admit(home, bytes(request.url().toEncoded()).decode(), clicked):
            request.reject()

    def redirect(request: Any) -> None:
        request.reject()
        if admit(home, bytes(request.url().toEncoded()).decode(), clicked=True):
            view.setUrl(request.url())

    page = view.page()
    page.navigationRequested.connect(decide)
    # pywebview gives this unseen page the links that ask for a new window.
    page.nav_handler = import_module("qtpy.QtWebEngineCore").QWebEnginePage(page.profile(), page)
    page.nav_handler.navigationRequested.connect(redirect)
    shortcut = import_module("qtpy.QtWidgets").QShortcut
    shortcut("Alt+Left", native).activated.connect(view.back)
    shortcut("Alt+Right", native).activated.connect(view.forward)
