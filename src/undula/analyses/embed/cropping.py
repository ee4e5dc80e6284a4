"""Crops of a recording's worms: cut from its frames as the tracker sees them, or drawn."""

from collections.abc import Callable, Iterator

import numpy as np

from undula.analyses.embed.crops import BACKGROUND, CONTRAST
from undula.analyses.embed.cutting import cut_crops
from undula.analyses.embed.framing import Plan, in_crop
from undula.model.errors import UndulaError
from undula.model.frames import Frames
from undula.model.tracking import Overrides
from undula.posture.angles import as_complex
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.calibration import SAMPLES, calibrate
from undula.tracking.detection.contrast import TILE
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.foregrounds import separate

Block = tuple[np.ndarray, np.ndarray]
"""Some records of type `CROP`, and their pictures."""

_BLOCK_ROWS = 1024


def filmed_crops(
    frames: Frames,
    plan: Plan,
    *,
    size_px: int,
    overrides: Overrides,
    on_share: Callable[[float], None] = lambda _: None,
) -> Iterator[Block]:
    """Read the frames once more, and yield the planned crops a block at a time."""
    if not len(plan.rows):
        return
    setup = calibrate(frames.sample(SAMPLES), overrides)
    if (optics := setup.optics) is None:
        raise UndulaError("no worm is seen in its frames. Track it again")
    detector, scale = Detector(optics, setup.scenery), optics.fine
    labels = np.zeros((0, 0), np.int32)
    margin = TILE - 0.5 + 0.5 / scale
    rows, bodies = plan.rows.copy(), plan.body / np.float32(scale)
    bodies[..., :2] += margin
    places = np.column_stack([plan.centroid / scale + margin, rows["angle"], rows["side"] / scale])
    places = places.astype(float)
    ends = np.cumsum(np.bincount(rows["frame"])).tolist()
    done, start, waiting = 0, 0, []
    for frame, stop in zip(frames, ends, strict=False):
        if stop == start:
            continue
        objects = detector.components(separate(Pyramid(frame.image), optics, setup.scenery))
        if labels.shape != detector.map.values.shape:
            labels = np.zeros(detector.map.values.shape, np.int32)
        waiting.append(np.full((stop - start, size_px, size_px), BACKGROUND, np.uint8))
        cut_crops(
            detector.map.values,
            labels,
            *objects.as_pixels(),
            optics.width / scale,
            bodies[start:stop],
            plan.touching[start:stop],
            places[start:stop],
            waiting[-1],
        )
        start = stop
        if stop - done >= _BLOCK_ROWS or stop == len(rows):
            own, found = rows[done:stop], ~np.isnan(places[done:stop, 0])
            own["x"] += (places[done:stop, 0] - margin) * scale
            own["y"] += (places[done:stop, 1] - margin) * scale
            own["angle"] = places[done:stop, 2]
            yield own[found], np.concatenate(waiting)[found]
            done, waiting = stop, []
            on_share(done / len(rows))
    if done < len(rows):
        raise UndulaError("it has fewer frames than when it was tracked. Track it again")


def drawn_crops(
    plan: Plan, *, size_px: int, on_share: Callable[[float], None] = lambda _: None
) -> Iterator[Block]:
    """Yield crops of plain bodies drawn on the midlines, which every planned row must have."""
    from undula.simulate.drawing import paint_crops

    for start in range(0, len(plan.rows), _BLOCK_ROWS):
        rows, body = (each[start : start + _BLOCK_ROWS].copy() for each in (plan.rows, plan.body))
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
        on_share(start / len(plan.rows))
