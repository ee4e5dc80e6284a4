"""Tracking against the references of real recordings, with no settings.

Run ``python -m benchmarks.accuracy_real [FOLDER]``. With a folder, it also saves there a frame
of each recording with its midlines, and a contact sheet of the coiled frames.
"""

import sys
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.clips import DATA, clip, reference_midlines
from benchmarks.scoring import Rows, match
from undula.io import open_frames
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking
from undula.posture.body import outline_of
from undula.posture.polyline import lengths, resample
from undula.report import Overlay
from undula.tracking import track_frames
from undula.tracking.orientation import separation

RECORDINGS = (
    *("crawl", "plate25", "darkfield", "omega", "colour", "masked", "lawn", "swim", "debris"),
    *("chemotaxis", "whole_plate", "dense_swim"),
)


@cache
def tracked(name: str) -> Tracking:
    return track_frames(open_frames(clip(name)))


def against_midlines(name: str) -> dict[str, float]:
    """Score the reference's midlines: matched within 3 % of their length, and head first."""
    matches = match(reference_midlines(name), Rows.of(tracked(name).tracks))
    matched = matches.error < 0.03
    return {"matched": matched.mean(), "head right": matches.same_head[matched].mean()}


def body_mask(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Fill a body section by section, so that a crossing does not leave a hole."""
    mask, (left, right) = np.zeros(shape, np.uint8), np.rint(outline * 16).astype(np.int32)
    for section in np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1):
        cv2.fillConvexPoly(mask, section, 1, shift=4)
    return mask > 0


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return np.sum(first & second) / np.sum(first | second)


def silhouettes(name: str) -> list[np.ndarray]:
    """Return the authors' masks or, for a worm on a flat canvas, Otsu's threshold."""
    if name == "darkfield":
        with zipfile.ZipFile(clip(name).parent / "masks.zip") as masks:
            files = [
                np.frombuffer(masks.read(each), np.uint8)
                for each in sorted(masks.namelist())
                if each.startswith("WT_binary/WT")
            ]
        images = [cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files]
    else:
        way = cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU
        images = [cv2.threshold(frame.image, 0, 1, way)[1] for frame in open_frames(clip(name))]
    labelled = [cv2.connectedComponentsWithStats((image > 0).view(np.uint8)) for image in images]
    return [labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() for _, labels, stats, _ in labelled]


def through_coils(name: str) -> dict[str, float]:
    """Score a single worm's length, its overlap with the silhouette, and its continuity."""
    (track,) = tracked(name).tracks
    length, outlines, masks = lengths(track.midline), outline_of(track), silhouettes(name)
    median, rows = np.nanmedian(length), np.flatnonzero(track.has_midline)
    masks = [masks[frame] for frame in track.frame[rows]]
    overlaps = np.array(
        [
            overlap(body_mask(outlines[row], mask.shape), mask)
            for row, mask in zip(rows, masks, strict=True)
        ]
    )
    coiled = track.flags[rows] & Flag.COILED > 0
    postures = track.midline[rows] - track.midline[rows].mean(axis=1, keepdims=True)
    steps = separation(postures[1:], postures[:-1])
    return {
        "within 10 % of the median length": np.sum(abs(length / median - 1) < 0.1)
        / len(masks)
        * len(rows)
        / len(tracked(name).time_s),
        "overlap when plain": overlaps[~coiled].mean(),
        "overlap when coiled": overlaps[coiled].mean(),
        "largest step in a coil, in lengths": steps[coiled[1:] | coiled[:-1]].max() / median,
        "flips": np.sum(separation(postures[1:], postures[:-1, ::-1]) < steps),
    }


def against_bends() -> dict[str, float]:
    """Score the tangent angles of ``omega``, with our own head."""
    table = np.loadtxt(clip("omega").parent / "bends.csv", delimiter=",", skiprows=1)
    (track,) = tracked("omega").tracks
    steps = np.diff(resample(track.midline[table[:, 0].astype(int)], 26), axis=1)
    ours = np.unwrap(np.arctan2(steps[..., 1], steps[..., 0]), axis=1)
    theirs = np.cumsum(np.column_stack([np.zeros(len(table)), table[:, 1:]]), axis=1)
    return {"within 0.35 rad": np.mean((ours - theirs).std(axis=1) < 0.35)}


def against_annotations() -> dict[str, float]:
    """Score the lines of ``whole_plate``, which may stop short of the tips."""
    lines, ours = reference_midlines("whole_plate"), Rows.of(tracked("whole_plate").tracks)
    dense, close, pairs = resample(ours.midline, 200), [], set()
    for worm, frame, line in zip(lines.track, lines.frame, lines.midline, strict=True):
        rows = np.flatnonzero(ours.frame == frame)
        distances = (
            np.linalg.norm(line[:, None] - dense[rows, None], axis=3).min(axis=2).mean(axis=1)
        )
        close.append(distances.min() < 1.5)
        if close[-1]:
            pairs.add((worm, ours.track[rows[distances.argmin()]]))
    return {"within 1.5 px": np.mean(close), "tracks per worm": len(pairs) / len(set(lines.track))}


def masked_stills(name: str) -> Iterator[tuple[Path, list[np.ndarray]]]:
    """Yield each picture of a set, with a mask for each of its worms."""
    for path in sorted((DATA / "stills" / name).glob("*.*")):
        files = path.parent.glob(f"masks/{path.stem}[_.]*")
        pages = [
            page
            for file in files
            for page in cv2.imreadmulti(str(file), flags=cv2.IMREAD_GRAYSCALE)[1]
        ]
        yield path, [page > 0 for page in pages]


def against_masks(name: str) -> dict[str, float]:
    """Score single pictures by their whole worms: a match needs an overlap of a half."""
    whole, matched, given, right = 0, 0, 0, 0
    for path, masks in masked_stills(name):
        tracks = [each for each in track_frames(open_frames(path)).tracks if each.has_midline[0]]
        bodies = [body_mask(outline_of(track)[0], masks[0].shape) for track in tracks]
        matches = np.reshape(
            [overlap(mask, body) >= 0.5 for mask in masks for body in bodies], (len(masks), -1)
        )
        is_whole = np.array([mask.sum() == mask[2:-2, 2:-2].sum() for mask in masks])
        whole, matched = whole + is_whole.sum(), matched + matches[is_whole].any(axis=1).sum()
        given, right = given + len(bodies), right + matches.any(axis=0).sum()
    return {
        "worms": whole,
        "matched": matched / whole,
        "midlines that match": right / max(given, 1),
    }


def yield_of(tracking: Tracking) -> dict[str, float]:
    seen = sum(int(np.isfinite(track.centroid[:, 0]).sum()) for track in tracking.tracks)
    midlines = sum(int(track.has_midline.sum()) for track in tracking.tracks)
    found = tracking.audit and tracking.audit.found_fraction
    return {
        "tracks": len(tracking.tracks),
        "worms per frame": seen / len(tracking.time_s),
        "midlines per frame": midlines / len(tracking.time_s),
        "found fraction": np.nan if found is None else found,
    }


def save_pictures(name: str, folder: Path) -> None:
    tracking, frames = tracked(name), open_frames(clip(name))
    overlay, tiles = Overlay(tracking, samples=frames.sample(4)), []
    longest: Track = max(tracking.tracks, key=len)
    coiled = np.flatnonzero(longest.flags & Flag.COILED) if len(tracking.tracks) == 1 else []
    wanted = {longest.frame[row]: row for row in coiled[:: len(coiled) // 120 + 1]}
    for frame in frames:
        if frame.index == len(tracking.time_s) // 2:
            cv2.imwrite(str(folder / f"{name}.png"), overlay.draw(frame.image, frame.index))
        if frame.index in wanted:
            side, centre = (
                round(0.7 * tracking.scene.worm_length_px),
                longest.centroid[wanted[frame.index]],
            )
            tile = cv2.getRectSubPix(
                overlay.draw(frame.image, frame.index), (side, side), centre.tolist()
            )
            tiles.append(cv2.resize(tile, (128, 128)))
    if tiles:
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 12)
        sheet = np.vstack(
            [np.hstack(tiles[start : start + 12]) for start in range(0, len(tiles), 12)]
        )
        cv2.imwrite(str(folder / f"{name}-coils.png"), sheet)


def show(name: str, scores: dict[str, float]) -> None:
    print(f"{name:12}", "; ".join(f"{measure}: {value:.4g}" for measure, value in scores.items()))


def main(folder: str | None = None) -> None:
    for name in ("crawl", "plate25"):
        show(name, against_midlines(name))
    for name in ("crawl", "darkfield"):
        show(name, through_coils(name))
    show("omega", against_bends())
    show("whole_plate", against_annotations())
    for name in ("bbbc010", "translucent"):
        show(name, against_masks(name))
    for name in RECORDINGS:
        tracking = tracked(name)
        show(name, yield_of(tracking))
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            save_pictures(name, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
