"""Make a recording's crops: cut them from its video with the tracker's detector, or draw them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.analyses.embed import files
from undula.analyses.embed.crops import BACKGROUND, CONTRAST, CropPlan, in_crop, plan_crops
from undula.analyses.embed.files import CropsMetadata
from undula.analyses.embed.presets import Preset
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.results_folder import Entry
from undula.io.trackers.formats import holds_tracks
from undula.model.errors import InputError, UndulaError
from undula.model.frames import Frames
from undula.posture.angles import as_complex
from undula.posture.kernel import inlined, kernel
from undula.study.execution.jobs import report_progress
from undula.study.fingerprints import State, hash_of, stored_fingerprint
from undula.study.identity import is_unchanged
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import detector_setup, example_setups, open_tracked_frames
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.calibration import Setup
from undula.tracking.detection.contrast import TILE
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.params import EDGE_FRACTION, DetectionParams
from undula.tracking.detection.segmentation import StaticBackground, segment

_DRAW_ALL = "give --draw to draw every recording's worms from their midlines"
# Before code was hashed, the inputs were hashed with the version numbers of cropping and tracking.
_OLD_VERSIONS = ((1, 3), (1, 4))

Block = tuple[np.ndarray, np.ndarray]
"""Some records of type `CROP`, and their images."""

_BLOCK_ROWS = 1024

_OWN = -1
# Contrast below this fraction of the worm's is the texture of the agar.
_MIN_CONTRAST = 0.1
# From this fraction on, a pixel counts fully towards the worm's centre.
_SOLID = 0.7
# In worm widths: the margin around a body that is kept, for its blur and its transparent parts.
_MARGIN = 0.25
# In worm widths: how far a pixel may lie outside the outline that the midline implies.
_TOLERANCE, _TOLERANCE_IF_TOUCHING = 0.6, 0.1
# In crop sides: how far from the track's centroid the centre of its object may be.
_MAX_OFFSET = 0.2
# A setting of the detector suits a track if it shows this fraction of what the best one does.
_AS_MUCH = 0.85


def was_imported(stored: StoredRecording) -> bool:
    """Return whether a recording came as tracks, without a video."""
    if stored.entry.source.exists():
        return holds_tracks(stored.entry.source)
    return files.crops_metadata(stored.folder.crops(stored.id)).imported


@dataclass(frozen=True)
class CropStep(Step):
    """Writes ``crops.h5``, from the video or with worms that are `drawn` on their midlines."""

    preset: Preset
    drawn: bool

    name = "crops"
    activity = "Cutting out worms"
    code = (
        "undula.analyses.embed.crops",
        "undula.analyses.embed.files",
        "undula.analyses.embed.orientation",
        "undula.analyses.embed.presets",
        "undula.io",
        "undula.simulate.drawing",
        "undula.study.identity",
        "undula.study.track_step",
        "undula.tracking",
    )

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.crops(stored.id)

    def inputs(self, stored: StoredRecording) -> tuple:
        return stored.tracks_hash, stored.calibration.fps, self.preset.name, self.drawn

    def is_due(self, stored: StoredRecording) -> bool:
        state = self.state(stored)
        if state is not State.OTHER_CODE or self.drawn or is_unchanged(stored.entry):
            return state is not State.CURRENT
        # Without their video, crops of the same inputs are kept, whatever code made them.
        fingerprint = stored_fingerprint(self.path(stored), self.name)
        same_inputs = [hash_of(*self.inputs(stored), versions) for versions in _OLD_VERSIONS]
        return ":" not in fingerprint and fingerprint not in same_inputs

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        tracking, size_px = stored.tracking, self.preset.size_px
        plan = plan_crops(tracking, head_up=self.preset.head_up, need_midline=self.drawn)
        if self.drawn:
            blocks = drawn_crops(plan, size_px=size_px)
        else:
            _require_video(stored.entry)
            frames, setup = open_tracked_frames(stored), detector_setup(stored)
            further = example_setups(stored)
            blocks = video_crops(frames, plan, size_px=size_px, setup=setup, further=further)
        wells = tracking.tracks_by_well()
        metadata = CropsMetadata(
            fingerprint=fingerprint,
            tracks=stored.tracks_hash,
            drawn=self.drawn,
            imported=tracking.scene is None and bool(tracking.tracks),
            replicates={well: [int(track.id) for track in wells[well]] for well in wells},
        )
        files.write_crops(self.path(stored), blocks, metadata, self.preset)

    def seconds(self, stored: StoredRecording) -> float:
        return 1e-4 * stored.metadata.rows + (0 if self.drawn else 1e-3 * stored.metadata.frames)


def _require_video(entry: Entry) -> None:
    if not all(file.exists() for file in entry.files):
        remedy = f"Put it back or run `undula track` on its new location, or {_DRAW_ALL}"
        raise InputError(entry.source, "it is no longer there to take pixels from", remedy)
    if holds_tracks(entry.source):
        cause = "it holds tracks but no pixels, and drawn worms are not mixed with real images"
        remedy = "Record every run" if entry.source.suffix == LIVE_SUFFIX else "Track its video"
        raise InputError(entry.source, cause, f"{remedy}, or {_DRAW_ALL}")
    if not is_unchanged(entry):
        raise InputError(entry.source, "it has changed since it was tracked", "Track it again")


def video_crops(
    frames: Frames,
    plan: CropPlan,
    *,
    size_px: int,
    setup: Setup,
    further: Sequence[Setup] = (),
) -> Iterator[Block]:
    """Read the frames again, and yield the planned crops a block at a time.

    The `further` settings are those of the searches for a user's examples. A track is cut out with
    the first setting that has shown about as much of its body as any.
    """
    if not len(plan.rows):
        return
    cutters = [_Cutter(each.params, each.static) for each in (setup, *further) if each.params]
    if not cutters:
        raise UndulaError("no worm was detected in its frames. Track it again")
    rows, is_found = plan.rows.copy(), np.zeros(len(plan.rows), bool)
    ids, track = np.unique(rows["track"], return_inverse=True)
    shown = np.zeros((len(cutters), len(ids)))
    ends = np.cumsum(np.bincount(rows["frame"])).tolist()
    done, start, pending = 0, 0, []
    for frame, stop in zip(frames, ends, strict=False):
        if stop == start:
            continue
        present = np.arange(start, stop)
        for cutter, counts in zip(cutters, shown, strict=True):
            cutter.segment(frame.image)
            if len(cutters) > 1:
                counts[track[present]] += cutter.points_shown(plan, present)
        so_far = shown[:, track[present]]
        chosen = (so_far >= _AS_MUCH * so_far.max(axis=0)).argmax(axis=0)
        images = np.empty((len(present), size_px, size_px), np.uint8)
        for index, cutter in enumerate(cutters):
            own = present[chosen == index]
            boxes, images[own - start] = cutter.cut(plan, own, size_px)
            rows["x"][own] += boxes[:, 0]
            rows["y"][own] += boxes[:, 1]
            rows["angle"][own], is_found[own] = boxes[:, 2], ~np.isnan(boxes[:, 0])
        pending.append(images)
        start = stop
        if stop - done >= _BLOCK_ROWS or stop == len(rows):
            found = is_found[done:stop]
            yield rows[done:stop][found], np.concatenate(pending)[found]
            done, pending = stop, []
            report_progress(done / len(rows))
    if done < len(rows):
        raise UndulaError("it has fewer frames than when it was tracked. Track it again")


class _Cutter:
    """Cuts worms out of one frame after another, with one setting of the detector."""

    def __init__(self, params: DetectionParams, static: StaticBackground) -> None:
        self._detector, self._labels = Detector(params, static), np.zeros((0, 0), np.int32)
        self._scale, self._margin = params.fine, TILE - 0.5 + 0.5 / params.fine

    def segment(self, image: np.ndarray) -> None:
        """Find the objects of the next frame."""
        detector = self._detector
        levels = segment(Pyramid(image), detector.params, detector.static)
        self._objects = detector.components(levels).as_pixels()
        if self._labels.shape != detector.map.values.shape:
            self._labels = np.zeros(detector.map.values.shape, np.int32)

    def points_shown(self, plan: CropPlan, rows: np.ndarray) -> np.ndarray:
        """Return how many points of each row's midline and centroid lie on an object."""
        points = np.hstack([plan.body[rows, :, :2], plan.centroid[rows, None]])
        x, y = np.moveaxis(np.round(points / self._scale + self._margin), -1, 0).astype(float)
        pixels = np.nan_to_num(y * self._labels.shape[1] + x, nan=-1).astype(int)
        return np.isin(pixels, self._objects[0]).sum(axis=1)

    def cut(self, plan: CropPlan, rows: np.ndarray, size_px: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 3) x, y and angle of some rows' crops, NaN if unseen; and their images."""
        scale, margin, planned = self._scale, self._margin, plan.rows[rows]
        bodies = plan.body[rows] / np.float32(scale)
        bodies[..., :2] += margin
        centres = plan.centroid[rows] / scale + margin
        boxes = np.column_stack([centres, planned["angle"], planned["side"] / scale]).astype(float)
        images = np.full((len(rows), size_px, size_px), BACKGROUND, np.uint8)
        _cut_crops(
            self._detector.map.values,
            self._labels,
            *self._objects,
            self._detector.params.width / scale,
            bodies,
            plan.touching[rows],
            boxes,
            images,
        )
        boxes[:, :2] = (boxes[:, :2] - margin) * scale
        return boxes[:, :3], images


def drawn_crops(plan: CropPlan, *, size_px: int) -> Iterator[Block]:
    """Yield crops of plain bodies drawn on the midlines, which every planned row must have."""
    from undula.simulate.drawing import paint_crops

    for start in range(0, len(plan.rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        rows, body = plan.rows[block].copy(), plan.body[block]
        midline, weight = body[..., :2], body[..., 2:] + 1e-6
        centre = (midline * weight).sum(axis=1) / weight.sum(axis=1)
        axis = np.angle((as_complex(midline - centre[:, None]) ** 2 * weight[..., 0]).sum(axis=1))
        rows["angle"] = np.where(rows["head_up"], rows["angle"], axis / 2)
        rows["x"] += centre[:, 0]
        rows["y"] += centre[:, 1]
        zoom = (size_px / rows["side"])[:, None]
        upright = in_crop(midline, centre, rows["angle"]) * zoom[..., None] + (size_px - 1) / 2
        relief = paint_crops(upright, body[..., 2] * zoom, size_px)
        yield rows, np.maximum(BACKGROUND + 0.5 - CONTRAST * relief, 0).astype(np.uint8)
        report_progress(start / len(plan.rows))


@inlined
def _own_pixels(
    labels: np.ndarray,
    pixels: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    centroid: np.ndarray,
    body: np.ndarray,
    tolerance: float,
    side: float,
    own: np.ndarray,
) -> tuple[int, int]:
    """List a worm's pixels in `own`. Return their count, and the object that has most of them."""
    rows, columns = labels.shape
    votes, has_midline = np.zeros(len(spans) + 1, np.int64), not np.isnan(body[0, 0])
    if has_midline:
        for point in range(len(body)):
            x, y = int(body[point, 0] + 0.5), int(body[point, 1] + 0.5)
            if 0 <= x < columns and 0 <= y < rows:
                votes[labels[y, x]] += 1
    else:
        nearest, least = 0, _MAX_OFFSET * side
        for index in range(len(spans)):
            distance = math.hypot(centres[index, 0] - centroid[0], centres[index, 1] - centroid[1])
            if distance < least:
                nearest, least = index + 1, distance
        votes[nearest] = 1
    count, main = 0, 0
    for index in range(len(spans)):
        if not votes[index + 1]:
            continue
        if votes[index + 1] > votes[main + 1]:
            main = index
        point = 0
        for pixel in pixels[spans[index, 0] : spans[index, 1]]:
            y = pixel // columns
            x, near = pixel - y * columns, not has_midline
            # The point that was near the last pixel is probably near this one.
            for _ in range(0 if near else len(body)):
                reach = body[point, 2] + tolerance
                near = (body[point, 0] - x) ** 2 + (body[point, 1] - y) ** 2 <= reach * reach
                if near:
                    break
                point = point + 1 if point + 1 < len(body) else 0
            if near:
                own[count, 0], own[count, 1], own[count, 2] = x, y, labels[y, x]
                labels[y, x] = _OWN
                count += 1
    return count, main


@inlined
def _centre_and_axis(
    values: np.ndarray, own: np.ndarray, contrast: float, touching: bool
) -> tuple[float, float, float]:
    """Return the centre and the principal axis of a worm's pixels.

    Pixels near the threshold count little, so that the crop does not jump as they come and go. If
    the worm is `touching` another, only its free side has such pixels, so all count alike.
    """
    total = x = y = xx = xy = yy = 0.0
    for i in range(len(own)):
        column, row = own[i, 0], own[i, 1]
        fraction = (values[row, column] / contrast - EDGE_FRACTION) / (_SOLID - EDGE_FRACTION)
        weight = 1.0 if touching else min(max(fraction, 1e-3), 1.0)
        total, x, y = total + weight, x + weight * column, y + weight * row
        xx, xy, yy = xx + weight * column**2, xy + weight * column * row, yy + weight * row**2
    x, y = x / total, y / total
    xx, xy, yy = xx / total - x * x, xy / total - x * y, yy / total - y * y
    return x, y, math.atan2(2 * xy, xx - yy) / 2


@inlined
def _sample(values: np.ndarray, labels: np.ndarray, x: float, y: float) -> float:
    """Return the interpolated contrast at a point, ignoring the pixels of other objects."""
    if not (0 <= x < values.shape[1] - 1 and 0 <= y < values.shape[0] - 1):
        return 0.0
    left, top, total = int(x), int(y), 0.0
    for corner in range(4):
        column, row = left + corner % 2, top + corner // 2
        if labels[row, column] <= 0:
            total += max(values[row, column], 0) * (1 - abs(x - column)) * (1 - abs(y - row))
    return total


@kernel
def _cut_crops(
    values: np.ndarray,
    labels: np.ndarray,
    pixels: np.ndarray,
    spans: np.ndarray,
    contrasts: np.ndarray,
    width: float,
    bodies: np.ndarray,
    touching: np.ndarray,
    boxes: np.ndarray,
    crops: np.ndarray,
) -> None:
    """Cut n worms out of one contrast map. All lengths are in its pixels.

    Parameters
    ----------
    values, labels
        The map, and int32 zeros of its shape, which are zeros again afterwards.
    pixels, spans, contrasts
        The flat indices of all objects; each one's start and stop among them; its contrast.
    width
        The width of a typical worm.
    bodies, touching
        As in `CropPlan`.
    boxes
        (n, 4) x and y of the centroid, the angle or NaN, and the side. The first three become
        those of the crop, or NaN if the worm is not there.
    crops
        (n, size, size) uint8, filled with the background.
    """
    columns, size = values.shape[1], crops.shape[1]
    flat, centres = labels.reshape(labels.size), np.zeros((len(spans), 2))
    for index in range(len(spans)):
        area = spans[index, 1] - spans[index, 0]
        for pixel in pixels[spans[index, 0] : spans[index, 1]]:
            flat[pixel] = index + 1
            centres[index, 0] += pixel % columns / area
            centres[index, 1] += pixel // columns / area
    own, wanted = np.empty((len(pixels), 3), np.int32), np.zeros((size, size), np.bool_)
    middle = (size - 1) / 2
    for worm in range(len(crops)):
        box = boxes[worm]
        tolerance = 1 + (_TOLERANCE_IF_TOUCHING if touching[worm] else _TOLERANCE) * width
        count, main = _own_pixels(
            labels, pixels, spans, centres, box, bodies[worm], tolerance, box[3], own
        )
        if count < 4:
            box[0] = box[1] = box[2] = np.nan
        else:
            x, y, axis = _centre_and_axis(values, own[:count], contrasts[main], touching[worm])
            angle, step = axis if np.isnan(box[2]) else box[2], box[3] / size
            box[0], box[1], box[2] = x, y, angle
            # One pixel to the right in the crop, as a step in the map.
            right_x, right_y = -math.sin(angle) * step, math.cos(angle) * step
            reach = (1 + _MARGIN * width) / step + 0.5
            for i in range(count):
                dx, dy = (own[i, 0] - x) / step**2, (own[i, 1] - y) / step**2
                u, v = middle + dx * right_x + dy * right_y, middle - dx * right_y + dy * right_x
                for row in range(max(int(v - reach + 1), 0), min(int(v + reach + 1), size)):
                    for column in range(max(int(u - reach + 1), 0), min(int(u + reach + 1), size)):
                        wanted[row, column] = True
            # Several samples in each pixel of the crop keep a reduced worm from aliasing.
            samples = min(int(step + 0.75), 4) if step > 1 else 1
            for row in range(size):
                for column in range(size):
                    if not wanted[row, column]:
                        continue
                    wanted[row, column], total = False, 0.0
                    for i in range(samples * samples):
                        u = column - middle + (i % samples + 0.5) / samples - 0.5
                        v = row - middle + (i // samples + 0.5) / samples - 0.5
                        at_x, at_y = x + u * right_x - v * right_y, y + u * right_y + v * right_x
                        total += _sample(values, labels, at_x, at_y)
                    contrast = total / (samples * samples * contrasts[main])
                    darkness = max((contrast - _MIN_CONTRAST) / (1 - _MIN_CONTRAST), 0)
                    crops[worm, row, column] = max(BACKGROUND + 0.5 - CONTRAST * darkness, 0)
        for i in range(count):
            labels[own[i, 1], own[i, 0]] = own[i, 2]
    for pixel in pixels:
        flat[pixel] = 0
