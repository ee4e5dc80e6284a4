"""Whether the way in which worms were filmed changes their numbers.

Run ``python -m benchmarks.filming [--source NAME...] [--kind KIND...] [--seed N]``. A kind can
carry one amount, as in ``fps=3`` or ``crf=23``. Each row gives a film's values over those of its
reference, with ``!`` where one is wrong and ``-`` where it is empty. Films are cached in the
temporary folder, under ``undula-films``; all of them take about 6 GB.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.films import CHANGES, RATES, SOURCES, Film, RealClip, SimulatedRig
from benchmarks.scoring import Rows, match
from undula import features
from undula.model.tracking import Tracking
from undula.tracking import track_frames

# The summary behind each measure, and by what share of the reference it may differ.
MEASURES = {
    "length": ("length_50th", 0.05),
    "width": ("width_midbody_50th", 0.05),
    "speed": ("centroid_speed_50th", 0.1),
    "direction": ("motion_mode_forward_fraction", 0.1),
    "bends": ("bend_frequency_50th", 0.1),
    "reversals": ("reversal_frequency", 0.1),
    "count": ("worm_count_50th", 0.1),
}
_NAMES = [name for name, _ in MEASURES.values()]
_TOLERANCES = np.array([tolerance for _, tolerance in MEASURES.values()])


def values_of(tracking: Tracking, fps: float, scale: float = 1.0) -> np.ndarray:
    """Return the measures as a table would give them, in pixels of the reference."""
    series = features.measure(tracking.on_plate(1 / scale), fps=fps, names=_NAMES)
    return features.summarise_by(series, fps=fps, by="recording", names=_NAMES).values[0]


def heads_of(tracking: Tracking, film: Film) -> np.ndarray:
    """Return, for each midline that lies on a worm of the reference, whether its head is right."""
    ours = Rows.of(tracking.tracks)
    ours = replace(
        ours,
        frame=np.round(ours.frame * film.reference_fps / film.fps).astype(int),
        midline=ours.midline / film.scale + film.corner[ours.frame, None],
    )
    matches = match(ours, Rows.of(film.reference.tracks))
    return matches.same_head[matches.error < 0.1]


def films_of(
    source: RealClip | SimulatedRig, kinds: list[str], seed: int
) -> Iterator[tuple[str, Film | None]]:
    """Yield the films of the chosen kinds. None is one that cannot be made of this source."""

    def is_chosen(kind: str, amount: float) -> bool:
        return not kinds or kind in kinds or f"{kind}={amount:g}" in kinds

    plain = source.film(seed)
    if isinstance(source, SimulatedRig) and (not kinds or "plain" in kinds):
        yield "plain", plain
    for fps in RATES:
        if is_chosen("fps", fps):
            yield f"fps={fps:g}", source.film(seed, fps)
    for kind, (change, amounts) in CHANGES.items():
        for amount in amounts:
            if is_chosen(kind, amount):
                yield f"{kind}={amount:g}", change(plain, amount)


def score(film: Film) -> tuple[str, Counter]:
    """Track a film. Return its row of the table, and what it adds to the totals."""
    tracking = track_frames(film)
    ours = values_of(tracking, film.fps, film.scale)
    reference = values_of(film.reference, film.reference_fps)
    wanted = ~np.isnan(reference)
    given = wanted & ~np.isnan(ours)
    wrong = given & (abs(ours - reference) > _TOLERANCES * abs(reference))
    heads = heads_of(tracking, film)
    counts = Counter(given=given.sum(), wrong=wrong.sum())
    counts.update(name for name, is_wrong in zip(MEASURES, wrong, strict=True) if is_wrong)
    if film.fps >= 5 and film.crf <= 28 and film.worm_length_px >= 40 and film.fixed_camera:
        counts.update(fair_wanted=wanted.sum(), fair_given=given.sum())
    if film.fps >= 0.29 and film.worm_length_px >= 60:
        counts.update(heads=len(heads), right_heads=heads.sum())
    with np.errstate(all="ignore"):
        ratios = np.where(ours == reference, 1, ours / reference)
    cells = [
        f"{ratio:.2f}{'!' if is_wrong else ' '}" if is_given else "- "
        for ratio, is_given, is_wrong in zip(ratios, given, wrong, strict=True)
    ]
    cells.append(f"{heads.mean():.0%}" if len(heads) else "-")
    return "".join(f"{cell:>10}" for cell in cells), counts


def _share(counts: Counter, part: str, whole: str) -> str:
    return f"{counts[part] / max(counts[whole], 1):.1%} of {counts[whole]:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--kind", nargs="+", default=[], help=f"plain fps {' '.join(CHANGES)}")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated rigs")
    options = parser.parse_args()
    total: Counter = Counter()
    by_kind: dict[str, Counter] = {}
    print(" " * 28 + "".join(f"{name:>10}" for name in [*MEASURES, "heads"]))
    for name in options.source:
        for kind, film in films_of(SOURCES[name], options.kind, options.seed):
            if film:
                row, counts = score(film)
                print(f"{name:<13}{kind:<15}{row}", flush=True)
                total.update(counts)
                by_kind.setdefault(kind, Counter()).update(counts)
    for kind, counts in by_kind.items():
        wrong, heads = _share(counts, "wrong", "given"), _share(counts, "right_heads", "heads")
        print(f"{kind:<15} wrong {wrong:<14} heads right {heads}")
    print(
        "wrong values:", _share(total, "wrong", "given"), {name: total[name] for name in MEASURES}
    )
    print("values given, of fair films:", _share(total, "fair_given", "fair_wanted"))
    print("heads right, from 0.3 fps and 60 px:", _share(total, "right_heads", "heads"))


if __name__ == "__main__":
    main()
