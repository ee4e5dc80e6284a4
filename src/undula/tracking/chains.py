"""The graph of objects over time: where they simply carry on, and where worms meet or part."""

from dataclasses import dataclass

import numpy as np

from undula.model.array_store import ArrayStore
from undula.tracking.detection.shapes import Shapes
from undula.tracking.stream import Sightings


@dataclass(frozen=True, eq=False)
class Graph:
    """Links between the blobs of successive frames.

    Attributes
    ----------
    links
        (m, 2) an earlier and a later blob.
    chains
        Every blob, in runs that are linked one to one.
    chain_of
        For each blob, the number of its chain.
    merged, splits
        For each chain: whether it began as a meeting of worms, and whether it ends in a parting.
    """

    links: np.ndarray
    chains: list[np.ndarray]
    chain_of: np.ndarray
    merged: np.ndarray
    splits: np.ndarray

    def chains_with(self, mask: np.ndarray) -> list[int]:
        """Return the numbers of the chains that hold a marked blob."""
        return np.flatnonzero(np.bincount(self.chain_of[mask])).tolist()

    def beside(self, mask: np.ndarray) -> np.ndarray:
        """Mark the marked blobs and those that are linked to them."""
        wider = mask.copy()
        wider[self.links[mask[self.links].any(axis=1)]] = True
        return wider


def build_graph(sightings: Sightings, shapes: Shapes) -> Graph:
    """Keep the links that follow one object, and those at which whole worms meet or part."""
    optics, source, heir = sightings.optics, sightings.source, sightings.heir
    area, blob = sightings.blobs["area"], np.arange(len(source))
    # Half a worm is stubby; a small worm is not.
    slender = shapes.plain & (shapes.length > 0.8 * shapes.width * optics.length / optics.width)
    whole = area > np.where(slender, 0.25, 0.55) * optics.area

    def joins(ahead: np.ndarray, back: np.ndarray) -> np.ndarray:
        """Which blobs become part of one that owes most to another blob, and adds their area."""
        main = back[ahead]
        gained = area[ahead] - area[main]
        return (
            (ahead >= 0)
            & (main >= 0)
            & (main != blob)
            & whole
            & whole[main]
            & (gained > 0.35 * area)
        )

    mutual = (heir >= 0) & (source[heir] == blob)
    merging, parting = mutual | joins(heir, source), joins(source, heir)
    store = ArrayStore(len(blob))
    earlier, later = np.r_[blob[merging], source[parting]], np.r_[heir[merging], blob[parting]]
    links = store.put(np.stack([earlier, later], axis=1))
    del earlier, later
    outgoing, incoming = (store.put(np.bincount(ends, minlength=len(blob))) for ends in links.T)
    single = store.put(links[(outgoing[links[:, 0]] == 1) & (incoming[links[:, 1]] == 1)])

    # Each blob points to the first of its chain after a logarithmic number of doublings.
    first = blob.copy()
    first[single[:, 1]] = single[:, 0]
    while not np.array_equal(first, earlier := first[first]):
        first = earlier
    order = store.put(np.argsort(first, kind="stable"))
    starts = np.flatnonzero(np.diff(first[order], prepend=-1))
    ends = np.append(starts[1:], len(order))[: len(starts)]
    chains = [order[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    chain_of = store.put(np.searchsorted(order[starts], first))
    return Graph(
        links, chains, chain_of, incoming[order[starts]] > 1, outgoing[order[ends - 1]] > 1
    )
