"""Fixtures for the tests that run in Chromium."""

import re
import shutil

import pytest
lazy from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
TIMEOUT_MS = 20_000
# The first two render the address bar's popups for every context, which costs a second of CPU time.
# The option replaces Playwright's own, so the others repeat those that affect navigation, storage or traffic.
DISABLED_FEATURES = (
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "AimEnabled", "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "MediaRouter", "NetworkTimeServiceQuerying",
    "OptimizationHints", "PaintHolding", "PreconnectToSearch", "ThirdPartyStoragePartitioning",
)  # fmt: skip


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("the page's tests need `chromium` on the PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        # A second name for loopback, under which the browser treats the page as one from another machine.
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=[
                "--host-resolver-rules=MAP tickets.test 127.0.0.1",
                "--no-proxy-server",
                f"--disable-features={','.join(DISABLED_FEATURES)}",
            ],
        )
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Yield a page factory. Fail on exceptions, CSP violations, third-party requests and secrets in URLs."""
    contexts, violations = [], []

    def open_page(page_url, frame_url=None, **options):
        context = browser.new_context(**{"locale": "en-GB", **options})
        context.set_default_timeout(TIMEOUT_MS)
        contexts.append(context)
        page = context.new_page()
        origins = "|".join(re.escape(url.partition("#")[0]) for url in (page_url, frame_url) if url)
        allowed_url = rf"({origins})[\w./-]*(\?(skip=\d+|mode=\w+&status=\w+))?"
        page.on(
            "request",
            lambda request: re.fullmatch(allowed_url, request.url) or violations.append(request.url),
        )
        page.on("pageerror", violations.append)
        page.on(
            "console", lambda line: "Failed to load resource" in line.text or violations.append(line.text)
        )
        page.goto(page_url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert violations == []
