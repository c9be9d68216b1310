"""One real Chromium for all tests. In a test module: `from browsers import page  # noqa: F401`."""

import asyncio
import atexit
import contextlib
import functools
import shutil

import pytest
from harness import PATIENCE, skip_or_fail

# Without these Chromium calls its maker's servers at every start.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@functools.cache
def _launched():
    """Cached here, since a fixture imported by two modules would be set up twice."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    if not (path := chromium_path()):
        skip_or_fail("Chromium is not installed")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("NEURO_HOME", "XDG_RUNTIME_DIR"):  # else it would end with the first test's processes
            patch.delenv(name, raising=False)
        playwright = sync_playwright().start()
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)

    @atexit.register
    def close():
        with chromium():
            browser.close()
            playwright.stop()

    return browser, asyncio.get_running_loop()


@contextlib.contextmanager
def chromium():
    """Playwright leaves its event loop marked as running, which would break `asyncio.run` in later tests."""
    browser, loop = _launched()
    asyncio._set_running_loop(loop)
    try:
        yield browser
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture
def page():
    """A fresh page. `page.requested` lists the URLs it asked for, `page.faults` its script and console errors."""
    with chromium() as browser, browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.requested, page.faults = [], []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
        yield page
