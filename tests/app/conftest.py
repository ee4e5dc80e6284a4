import pytest
from playwright.sync_api import expect

import undula


@pytest.fixture(autouse=True)
def own_recent_studies(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=30_000)
    yield
    expect.set_options(timeout=None)


@pytest.fixture
def videos(place, tmp_path):
    """A folder of four short videos, with no sheet and no results."""
    place(*(f"videos/{name}.avi" for name in ("N2_1", "N2_2", "dpy_1", "dpy_2")))
    return tmp_path / "videos"


@pytest.fixture
def app(videos):
    """The app with `videos` open. Its `url` is the study's page, and routes are relative to it."""
    with undula.open_app(videos, browser=False) as app:
        yield app
