"""Tierpsy's reference cases as Undula's objects."""

from dataclasses import replace
from functools import cached_property

import h5py
import numpy as np

from undula.features import measure
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.model.tracking import Tracking

CASES = (
    "crawl_15fps",
    "owmd_clockwise",
    "darkfield_66fps",
    "centred_15fps",
    "slow_5fps",
    "food_clockwise_25fps",
    "stage_dropped_30fps",
    "plate_edge_cases_25fps",
)


class Case:
    def __init__(self, data, name):
        self.name, self.arrays = name, {}
        with h5py.File(data / "tierpsy" / "cases" / f"{name}.h5") as file:
            file.visititems(self._read)
            self.fps, self.scale = float(file.attrs["fps"]), file.attrs["microns_per_pixel"]
            # Tierpsy reports signed values for an empty side as it does for this one.
            self.side = file.attrs["ventral_side"] or "anticlockwise"
        table = np.genfromtxt(data / "tierpsy" / "eigenworms.csv", delimiter=",", skip_header=1)
        self.basis = table[:, -7:]
        self.columns = self._named("timeseries")
        self.summary = self._named("summary")
        self.track = self["smoothed/worm_index"]

    def _read(self, name, item):
        if isinstance(item, h5py.Dataset):
            self.arrays[name] = item[:]

    def _named(self, group):
        return dict(zip(self[f"{group}/names"].astype(str), self[f"{group}/values"].T, strict=True))

    def __getitem__(self, name):
        return self.arrays[name]

    def _tracking(self, group, midline, outline, width, silhouette):
        tracks, time_s = [], self[f"{group}/timestamp"].astype(float) / self.fps
        for id in np.unique(self[f"{group}/worm_index"]):
            rows = np.flatnonzero(self[f"{group}/worm_index"] == id)
            track = replace(
                Track.blank(int(id), rows, time_s[rows]),
                midline=midline[rows].astype(np.float32),
                outline=outline[rows].astype(np.float32),
                width=width[rows].astype(np.float32),
                silhouette=silhouette[rows].astype(np.float32),
                unit="um",
                space="plate",
                smoothed=group == "smoothed",
            )
            tracks.append(track)
        lawn = self.arrays.get(f"{group}/food_contour")
        if lawn is not None and group == "raw":
            lawn = lawn * self.scale
        return Tracking(tracks=tracks, time_s=time_s, lawn=lawn)

    def _body(self, group):
        sides = [self[f"{group}/{side}_contours"] for side in ("ventral", "dorsal")]
        blob = np.stack([self[f"{group}/blob/{name}"] for name in SILHOUETTE_MEASURES], axis=1)
        return self[f"{group}/skeletons"], np.stack(sides, axis=1), self[f"{group}/widths"], blob

    @cached_property
    def smoothed(self):
        return self._tracking("smoothed", *self._body("smoothed"))

    @cached_property
    def raw(self):
        midline, outline, width, blob = self._body("raw")
        offset = np.zeros((len(midline), 2))
        if "raw/stage/stage_vec" in self.arrays:
            signed = self["raw/stage/stage_vec"] * np.sign(
                self["raw/stage/microns_per_pixel_scale"]
            )
            offset = -signed @ self["raw/stage/rotation_matrix"]
        blob = blob * self.scale ** np.array([2, 1, 1, 1] + [0] * 8) + 0 * offset[:, :1]
        offset[self["raw/is_good"] == 0] = np.nan
        return self._tracking(
            "raw",
            midline * self.scale + offset[:, None],
            outline * self.scale + offset[:, None, None],
            width * self.scale + 0 * offset[:, :1],
            blob,
        )

    def measure(self, tracking, **options):
        options = {"fps": self.fps, "ventral_side": self.side, "eigenworms": self.basis} | options
        return measure(tracking, **options)

    @cached_property
    def series(self):
        """What Undula measures on Tierpsy's own smoothed tracks."""
        return self.measure(self.smoothed)


def pooled(series, name):
    return np.concatenate([one.columns[name] for one in series])


def agree(ours, theirs, tolerance=1e-4):
    """Compare row by row, allowing for a series that crosses zero."""
    known = np.abs(theirs[np.isfinite(theirs)])
    scale = np.percentile(known, 90) if len(known) else 0
    return np.isclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
