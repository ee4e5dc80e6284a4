import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip(f"the real recordings are not at {DATA}")
    return DATA


@pytest.fixture(scope="module")
def browser():
    # Playwright holds an event loop while it runs, which must not outlast its tests.
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    """A page in headless Chromium. An error in its scripts fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
    assert not errors
