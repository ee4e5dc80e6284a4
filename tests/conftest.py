import hashlib
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import undula
from undula.simulate import Rig, simulate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip(f"the real recordings are not at {DATA}")
    return DATA


@pytest.fixture(scope="session")
def format_cases():
    """A folder of other programs' files, which are not part of the project."""
    folder = DATA.parent / "cases" / "formats"
    if not folder.is_dir():
        pytest.skip(f"the files are not at {folder}")
    return folder


# For each browser: the names of its program, and how Playwright starts it.
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], {"args": ["--disable-gpu"]}),
    "firefox": (["firefox-esr", "firefox"], {"channel": "moz-firefox"}),
}


@pytest.fixture(scope="module")
def launch():
    """Returns a headless browser by its name, and starts it on first use."""
    # Playwright holds an event loop while it runs, which must not outlast its tests.
    from playwright.sync_api import sync_playwright

    @cache
    def launch(name):
        programs, options = BROWSERS[name]
        path = next(filter(None, map(shutil.which, programs)), None)
        if not path:
            pytest.skip(f"{name} is not on the path")
        return getattr(playwright, name).launch(executable_path=path, **options)

    with sync_playwright() as playwright:
        yield launch


def checked_tab(browser):
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
    assert not errors


@pytest.fixture
def tab(launch):
    """A page in Chromium. An error in its scripts fails the test."""
    yield from checked_tab(launch("chromium"))


@pytest.fixture(params=BROWSERS)
def any_tab(launch, request):
    """The same, once in each browser."""
    yield from checked_tab(launch(request.param))


@pytest.fixture(scope="session")
def simulation():
    return simulate(rig=Rig(size_px=(256, 200), fps=10, um_per_px=14), duration_s=4, seed=1)


@pytest.fixture(scope="session")
def clip(simulation, tmp_path_factory):
    return undula.save_simulation(simulation, tmp_path_factory.mktemp("clip") / "clip.avi")[0]


def padding(text):
    """Return a chunk that makes an AVI file differ from others, and that players pass over."""
    return b"JUNK" + (32).to_bytes(4, "little") + hashlib.sha256(text.encode()).digest()


@pytest.fixture
def place(clip, tmp_path, monkeypatch):
    """Puts the clip under these names in a new current folder, each as a film of its own."""
    monkeypatch.chdir(tmp_path)

    def place(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(clip.read_bytes() + padding(name))

    return place
