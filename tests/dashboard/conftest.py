import contextlib
import signal

import pytest
from playwright.sync_api import expect, sync_playwright
from tests.support.browser import launch


@pytest.fixture(scope="session")
def dashboard_of():
    """Runs `flowstone dashboard` in a home, and gives its address."""

    @contextlib.contextmanager
    def run(flowstone):
        with flowstone.start("dashboard", "--no-browser") as process:
            try:
                yield process.stdout.readline().strip()
                process.send_signal(signal.SIGINT)
                _, said = process.communicate(timeout=30)
            finally:
                process.kill()
        assert process.returncode == 0 and "Traceback" not in said, said

    return run


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)  # for a hang, and no measure of speed
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []
