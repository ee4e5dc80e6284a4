"""Whether edits find their worms after a real clip is tracked again with another threshold.

Run ``python -m benchmarks.edits [CLIP [THRESHOLD]]``. Random edits are made on the default tracks,
one at a time, and applied to the others. Rows of the two are taken for one worm when their midlines
are nearest each other and within a tenth of a length; the edits themselves go by centroids.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import undula
from benchmarks.clips import clip
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.track_rows import TrackRows
from undula.model.errors import UndulaError
from undula.study.edits.correcting import replay
from undula.study.edits.edited_tracks import CONFIRMED, REVERSED, EditedTracks
from undula.viewer.edits import make_edit
from undula.viewer.session import Session

EDITS = 100


def twins(old: TrackRows, new: TrackRows) -> tuple[np.ndarray, np.ndarray]:
    """Return for each new row the old one of the same worm or -1, and whether heads differ."""
    (old_frame, old_line), (new_frame, new_line) = (
        rows.take("frame midline", np.arange(rows.starts[-1])) for rows in (old, new)
    )
    twin, opposed = np.full(len(new_frame), -1), np.zeros(len(new_frame), bool)
    for frame in np.intersect1d(old_frame, new_frame):
        olds, news = np.flatnonzero(old_frame == frame), np.flatnonzero(new_frame == frame)
        ways = np.stack([old_line[olds], old_line[olds, ::-1]])[:, None]
        apart = np.linalg.norm(ways - new_line[news, None], axis=-1).mean(axis=-1)
        apart = np.nan_to_num(apart, nan=np.inf)
        nearest = apart.min(axis=0).argmin(axis=1)
        own = apart[:, np.arange(len(news)), nearest]
        twin[news] = np.where(own.min(axis=0) < 0.1 * old.worm_size, olds[nearest], -1)
        opposed[news] = own.argmin(axis=0)
    return twin, opposed


def by_row(strands: EditedTracks, stored: TrackRows) -> tuple[np.ndarray, np.ndarray]:
    """Return each stored row's track, or 0 if it is excluded, and the state of its head."""
    track, head = np.zeros((2, stored.starts[-1] + 1), int)
    for strand in strands.values():
        track[strand.rows], head[strand.rows] = strand.id, strand.head
    return track[:-1], head[:-1]


def score(first: Path, second: Path, id: str) -> None:
    opened, new = (
        Session(ResultsFolder(first)).open(id),
        TrackRows(ResultsFolder(second).tracks(id)),
    )
    twin, opposed = twins(opened.stored, new)
    has_twin, dice = twin >= 0, np.random.default_rng(0)
    print(f"{len(opened.tracks)} tracks, then {len(new.ids)}; {has_twin.mean():.1%} of rows pair")
    for kind in ("flip", "exclude", "split"):
        counts: Counter[str] = Counter()
        while counts["edits"] < EDITS:
            strand = opened.tracks[dice.integers(len(opened.tracks))]
            start, end = sorted(dice.integers(strand.first, strand.last + 1, 2).tolist())
            asked = {
                "kind": kind,
                "tracks": [opened.track_keys[strand.id]],
                "first": start,
                "last": end,
            }
            try:
                edit = make_edit(asked, opened)
            except UndulaError as error:
                counts["refused as ambiguous"] += "very same place" in str(error)
                continue
            result = replay([edit], new)
            counts.update(["edits", result.outcomes[edit.id]])
            if result.outcomes[edit.id] == "lost":
                rows = strand.within(edit.first - (kind == "split"), edit.last).rows
                counts["lost though most rows pair"] += np.isin(rows, twin[has_twin]).mean() > 0.5
                continue
            old_track, old_head = by_row(replay([edit], opened.stored).tracks, opened.stored)
            track, head = by_row(result.tracks, new)
            if kind == "split":
                rows = strand.rows[start - strand.first - 1 : start - strand.first + 1]
                sides = [track[twin == row] for row in rows if row >= 0]
                if [*map(len, sides)] == [1, 1]:
                    counts["parted" if sides[0] != sides[1] else "not parted"] += 1
                continue
            meant, done = (old_track[twin] == 0, track == 0)
            right = done
            if kind == "flip":
                meant, done = old_head[twin] & CONFIRMED > 0, head & CONFIRMED > 0
                right = done & ((old_head[twin] ^ head) & REVERSED == opposed)
            for name, rows in {
                "rows meant": meant,
                "right": meant & right,
                "missed": meant & ~done,
                "wrong way": meant & done & ~right,
                "on another worm": done & ~meant,
            }.items():
                counts[name] += int((rows & has_twin).sum())
        print(f"{kind}:", ", ".join(f"{count:,} {name}" for name, count in counts.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", nargs="?", default="debris")
    parser.add_argument("threshold", nargs="?", type=float, default=0.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        first, second = (
            undula.track(clip(options.clip), Path(home) / str(threshold), threshold=threshold)
            for threshold in (None, options.threshold)
        )
        score(first.path, second.path, first.entry().id)


if __name__ == "__main__":
    main()
