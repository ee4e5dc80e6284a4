"""Tracking against simulated truth, with no settings.

Run ``python -m benchmarks.accuracy_simulated [FIRST_SEED [COUNT]]``. Seeds below 3000 were used
to develop the tracker, so they prove nothing.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.scoring import Matches, Rows, match
from undula import simulate
from undula.model.track import Flag
from undula.simulate import Simulation
from undula.tracking import track_frames


@dataclass(frozen=True)
class Comparison:
    """True and tracked midlines, each matched to the other."""

    truth: Rows
    ours: Rows
    found: Matches
    claimed: Matches

    @classmethod
    def of(cls, recording: Simulation) -> "Comparison":
        truth, ours = Rows.of(recording.truth.tracks), Rows.of(track_frames(recording).tracks)
        return cls(truth, ours, match(truth, ours), match(ours, truth))

    @property
    def right(self) -> np.ndarray:
        """Which true midlines were found, within 3 % of their length or else one pixel."""
        return (self.found.error < 0.03) | (self.found.error_px < 1)

    @property
    def false(self) -> np.ndarray:
        """Which of ours are further than twice that from any worm."""
        return (self.claimed.error > 0.06) & (self.claimed.error_px > 2)


def count_midlines(comparison: Comparison, flags: int) -> Counter:
    """Count the true rows that have exactly `flags`, and all of our midlines."""
    chosen, right = comparison.truth.flags == flags, comparison.right
    return Counter(
        wanted=chosen.sum(),
        right=(chosen & right).sum(),
        wrong=(chosen & ~right & (comparison.found.error < 0.5)).sum(),
        given=len(comparison.false),
        false=comparison.false.sum(),
        matched=right.sum(),
        head=(right & comparison.found.same_head).sum(),
    )


def count_identities(comparison: Comparison) -> Counter:
    """Follow two worms from before a contact to after it."""
    truth, apart = (
        comparison.truth,
        comparison.right & (comparison.truth.flags & Flag.TOUCHING == 0),
    )
    first, second = (
        comparison.ours.track[comparison.found.row[apart & (truth.track == worm)]]
        for worm in np.unique(truth.track)
    )
    kept = all(len(ids) > 0 and ids[0] == ids[-1] for ids in (first, second))
    return Counter(contacts=1, kept=int(kept), swapped=int(bool(set(first) & set(second))))


def backwards_or_still(seed: int) -> Simulation:
    """Film three worms that only back up, or three that never move, on a random rig."""
    rig = simulate.random_rig(seed).rig
    rig = replace(
        rig, size_px=(640, 480), um_per_px=10.0, wells=(1, 1), camera="fixed", arena="frame"
    )
    strain = simulate.BACKER if seed % 2 else simulate.PARALYSED
    return simulate.simulate(strain, rig, worms=3, duration_s=4, seed=seed)


def total(draw: Callable[[int], Simulation], seeds: Iterable[int], flags: int) -> Counter:
    counts: Counter = Counter()
    for seed in seeds:
        comparison = Comparison.of(draw(seed))
        counts.update(count_midlines(comparison, flags))
        if flags == Flag.TOUCHING:
            counts.update(count_identities(comparison))
    return counts


def describe(counts: Counter) -> str:
    right, wrong = (counts[kind] / counts["wanted"] for kind in ("right", "wrong"))
    return (
        f"right {right:.1%} and wrong {wrong:.1%} of {counts['wanted']:,}; "
        f"false {counts['false'] / counts['given']:.1%} of {counts['given']:,}; "
        f"head right {counts['head'] / counts['matched']:.2%}"
    )


def main(first: int = 3000, count: int = 50) -> None:
    seeds = range(first, first + count)
    print("random rigs, plain worms:", describe(total(simulate.random_rig, seeds, 0)))
    haunted = [seed for seed in seeds if track_frames(simulate.random_rig(seed, worms=0)).tracks]
    print(f"empty plates with a track: {len(haunted)} of {count}", haunted)
    print("coils:", describe(total(simulate.coiling, seeds, Flag.COILED)))
    contacts = total(simulate.encounter, range(first, first + 2 * count), Flag.TOUCHING)
    print("contacts:", describe(contacts))
    kept, swapped = contacts["kept"], contacts["swapped"]
    print(f"  identities kept in {kept} and swapped in {swapped} of {contacts['contacts']}")
    print("backing:", describe(total(backwards_or_still, [seed for seed in seeds if seed % 2], 0)))
    print(
        "still:", describe(total(backwards_or_still, [seed for seed in seeds if not seed % 2], 0))
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
