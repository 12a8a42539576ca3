"""A Chromium that reaches nothing but loopback."""

from flowstone.render.chromium import LEAN, find_chromium
from flowstone.settings import Settings


def launch(playwright, mapped=()):
    """The host patterns in `mapped` lead to 127.0.0.1."""
    rules = "".join(f"MAP {host} 127.0.0.1, " for host in mapped) + "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = [LEAN, "--disable-background-networking", "--disable-gpu", f"--host-resolver-rules={rules}"]
    executable = find_chromium(Settings.load())
    assert executable, "the tests need Chromium"
    return playwright.chromium.launch(executable_path=executable, args=flags)
