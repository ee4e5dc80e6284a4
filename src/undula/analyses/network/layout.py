"""Where to draw the groups of a network."""

import numpy as np

from undula.analyses.network.bootstrap import GroupNetwork, shortest_paths

_ITERATIONS = 60


def place_groups(network: GroupNetwork) -> np.ndarray:
    """Return (groups, 2) positions within -1 to 1, by stress majorisation.

    Unlike a spring layout, this also puts unlinked groups beside those that they are most like.
    """
    groups = len(network.distances)
    apart = ~np.eye(groups, dtype=bool)
    typical = np.median(network.distances[apart]) or 1
    # One extreme mutant must not squeeze all the others into a dot, nor twins hide each other.
    lengths = np.log1p(2 * network.distances / typical) + 0.1
    # Groups that cluster are drawn closer, and the more so the more clusters must fit on the page.
    pull = np.interp(groups, [10, 200], [0.4, 0.85])
    wanted = shortest_paths(lengths * (1 - pull * network.frequencies))
    centring = np.eye(groups) - 1 / groups
    strengths, axes = np.linalg.eigh(-0.5 * centring @ wanted**2 @ centring)
    places = axes[:, :-3:-1] * np.sqrt(np.maximum(strengths[:-3:-1], 0))
    places *= np.where(places[np.abs(places).argmax(axis=0), [0, 1]] < 0, -1, 1)
    points = places[:, 0] + 1j * places[:, 1] + 1e-3 * np.exp(2.4j * np.arange(groups))

    weights = np.divide(1, wanted**2, out=np.zeros(apart.shape), where=apart)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1)
    pulls = weights * wanted
    for _ in range(_ITERATIONS):
        push = pulls / np.maximum(np.abs(points[:, None] - points), 1e-9)
        places = np.stack([points.real, points.imag], axis=1)
        places = inverse @ (push.sum(axis=1)[:, None] * places - push @ places)
        points = places[:, 0] + 1j * places[:, 1]
    return places / np.abs(places).max()
