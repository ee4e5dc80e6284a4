"""Whether worms are found on hard backgrounds, and whether the audit counts the missed ones.

Run ``python -m benchmarks.finding [FOLDER]``. With a folder, it also saves there six frames of
each real recording with their tracks, by which false ones are counted.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy_real import show, yield_of
from benchmarks.clips import DATA, clip
from undula.io import open_frames
from undula.model.tracking import Tracking
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.report import Overlay
from undula.simulate import Simulation, hard_rig, random_rig
from undula.tracking import track_frames
from undula.tracking.classification import Evidence, default_classifier

HARD = ("deep_tracks", "thick_lawn", "thick_lawn_close", "faint", "fluorescent", "no_worm")
FIRST_SEED, RIGS = 5000, 100


def recordings() -> list[Path]:
    wells, rims = DATA / "video" / "round_well", DATA / "stills" / "rims"
    return [*map(clip, HARD), *sorted(wells.iterdir()), *sorted(rims.iterdir())]


def save_frames(path: Path, tracking: Tracking, file: Path) -> None:
    frames = open_frames(path)
    overlay = Overlay(tracking, samples=frames.sample(4))
    wanted = np.linspace(0, len(tracking.time_s) - 1, 6).astype(int)
    tiles = [overlay.draw(frame.image, frame.index) for frame in frames if frame.index in wanted]
    if len(tiles) == len(wanted):
        tiles = [np.hstack(tiles[:3]), np.hstack(tiles[3:])]
    cv2.imwrite(str(file), np.vstack(tiles))


def coverage(simulation: Simulation, tracking: Tracking) -> tuple[int, int, int]:
    """Count the worms that lie wholly in view, those of them with a track, and false detections."""
    in_view = found = false = 0
    for frame in range(0, simulation.expected_count, 3):
        true = np.array([track.midline[frame] for track in simulation.truth.tracks]).reshape(
            -1, 49, 2
        )
        ours = np.array(
            [
                complex(*track.centroid[frame - track.frame[0]])
                for track in tracking.tracks
                if track.frame[0] <= frame <= track.frame[-1]
            ]
        )
        ours = ours[np.isfinite(ours)]
        gaps = abs(as_complex(true).mean(axis=1)[:, None] - ours) / lengths(true)[:, None]
        is_inside = ((true >= 0) & (true < simulation.rig.size_px)).all(axis=(1, 2))
        in_view += is_inside.sum()
        found += np.sum(is_inside & (gaps < 0.3).any(axis=1))
        false += np.sum(~(gaps < 0.5).any(axis=0))
    return in_view, found, false


def losing(fraction: float, simulation: Simulation) -> Tracking:
    """Track a recording, but reject everything in a share of its width."""

    def classifier(evidence: Evidence) -> np.ndarray:
        x = evidence.linked.blobs["centre"][evidence.blobs, 0].mean(axis=1)
        return np.where(x < fraction * simulation.rig.size_px[0], -10, default_classifier(evidence))

    return track_frames(simulation, classifier=classifier)


def hard_rigs() -> None:
    counts, errors = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + RIGS):
        simulation = hard_rig(seed)
        counts.append(coverage(simulation, tracking := track_frames(simulation)))
        if len(simulation.roles) >= 5:
            for each in (tracking, losing(0.2 * (1 + seed % 4), simulation)):
                in_view, found, _ = coverage(simulation, each)
                if in_view and found >= 0.2 * in_view and each.audit:
                    errors.append((each.audit.found_fraction or 0) - found / in_view)
    in_view, found, false = np.sum(counts, axis=0)
    show("hard rigs", {"worms found": found / in_view, "false detections": false / (found + false)})
    close = np.mean(np.abs(errors) <= 0.1)
    show("audit", {"runs": len(errors), "within 0.1": close, "mean error": np.mean(errors)})


def empty_plates() -> None:
    for name, rig_of in (("random", random_rig), ("hard", hard_rig)):
        films = (rig_of(seed, worms=0) for seed in range(FIRST_SEED, FIRST_SEED + RIGS))
        with_tracks = sum(bool(track_frames(simulation).tracks) for simulation in films)
        show(f"empty, {name}", {"plates": RIGS, "with a track": with_tracks})


def main(folder: str | None = None) -> None:
    for path in recordings():
        name = path.parent.name if path.is_dir() else path.stem
        show(name, yield_of(tracking := track_frames(open_frames(path))))
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            save_frames(path, tracking, Path(folder) / f"{name}.png")
    hard_rigs()
    empty_plates()


if __name__ == "__main__":
    main(*sys.argv[1:])
