import numpy as np
import pytest


@pytest.fixture(scope="session")
def crawl():
    """Gives midlines (frames, points, 2), head first, of a 100 px worm that crawls along +x."""

    def crawl(frames=60, points=49):
        x = 150 + 2.0 * np.arange(frames)[:, None] - np.linspace(0, 90, points)
        return np.stack([x, 80 + 8 * np.sin(x / 11)], axis=-1)

    return crawl
