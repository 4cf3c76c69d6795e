"""Fixtures that drive the system's Chromium, so that Playwright need download no browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # A busy machine is no fault of a page.


# Playwright runs an event loop in this thread, which the tests of other modules should not meet.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    assert path, "Chromium is missing: `make test-tools` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport={"width": 1440, "height": 900}) as context:
        yield context.new_page()
