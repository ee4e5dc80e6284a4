"""The report's maps: a sample of a study's poses or clips, laid out by UMAP."""

import base64
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from undula.analyses.embed.animals import age_of, animal_of
from undula.analyses.embed.files import EmbeddingsMetadata, read_embeddings, read_images
from undula.analyses.embed.profiles import squared_distances
from undula.analyses.embed.umap import umap
from undula.analyses.recordings import Recordings
from undula.features import describe
from undula.io.stored.series import read_series
from undula.model.figures import pretty_unit
from undula.model.profiles import GROUPING_LABELS, Profiles, replicate_names
from undula.model.wording import counted, some_of
from undula.report import sections
from undula.report.sections import Block
from undula.study.study_tables import row_labels, row_values

Kind = Literal["frames", "clips"]

_MIN_POINTS, _MAX_POINTS, _MAX_RECORDINGS, _MAX_PATHS, _MAX_LABELS = 10, 1200, 300, 12, 12
_CLIPS_PER_AGE = 200
_TILE_PX, _SHEET_COLUMNS = 48, 60
_USUAL_COLOURS = (
    *("minor_axis", "speed", "angular_velocity", "bend_amplitude", "bend_frequency", "length"),
    *(f"eigen_projection_{order}" for order in range(1, 5)),
)
_ADVICE = (
    "Dots that lie close together are alike. UMAP distorts the gaps between clusters and their "
    "sizes, and dots are not replicates: test differences with undula compare or undula classify."
)


def map_blocks(
    source: Recordings,
    metadata: Mapping[str, EmbeddingsMetadata],
    tracks: list[list[int]],
    profiles: Profiles,
    colours: Sequence[str],
) -> list[Block]:
    """Return the maps of behaviour and of poses. `tracks` has the track ids of each replicate."""
    maps = _Maps(source, metadata, tracks, list(dict.fromkeys([*colours, *_USUAL_COLOURS])))
    has_clips = profiles.values["repertoire_spread"].notna().tolist()
    clips = maps.content("clips", _rows_by_age(source.rows, has_clips))
    poses = maps.content("frames", {})
    if poses:
        shown = {colouring["name"] for colouring in poses["colourings"]}
        if absent := [name for name in colours if name not in shown]:
            source.warn(f"The maps cannot be coloured by {some_of(absent)}: it has no values.")
    clip_caption = "Each dot is a clip. Hover to see it play; diamonds contain a coil."
    if clips and clips["paths"]:
        clip_caption += " The line joins one animal's mean position at each age."
    pose_caption = "Each dot is one worm in one frame. Hover to see it; diamonds are coiled."
    blocks = []
    for name, content, caption in (
        ("Behaviour", clips, clip_caption),
        ("Poses", poses, pose_caption),
    ):
        if content:
            title = f"{name}: {counted(len(content['owner']), 'dot')}"
            blocks.append(sections.widget("embedding", title, content, caption=caption))
    return [*blocks, sections.paragraph(_ADVICE, quiet=True)] if blocks else []


def _rows_by_age(rows: list[dict[str, str]], has_clips: list[bool]) -> dict[str, list[int]]:
    """Return a row for each age of the animals that were recorded at the most ages."""
    ages: dict[str, dict[float, int]] = defaultdict(dict)
    for index, row in enumerate(rows):
        if has_clips[index] and math.isfinite(age_of(row)):
            ages[animal_of(row["recording"], row)].setdefault(age_of(row), index)
    animals = sorted(ages, key=lambda animal: -len(ages[animal]))[:_MAX_PATHS]
    return {
        animal: [index for _, index in sorted(ages[animal].items())]
        for animal in animals
        if len(ages[animal]) > 1
    }


@dataclass
class _Maps:
    """Samples a study's stored vectors, with the values of the features in `colours`."""

    source: Recordings
    metadata: Mapping[str, EmbeddingsMetadata]
    tracks: list[list[int]]
    colours: list[str]

    def __post_init__(self) -> None:
        assert self.source.batch
        self.batch, self.folder = self.source.batch, self.source.batch.folder

    def content(self, kind: Kind, paths: Mapping[str, list[int]]) -> dict[str, Any] | None:
        """Return what ``embedding.js`` draws; None if there are too few points."""
        parts, labels = self._sample(kind), self.source.rows
        if sum(len(part[0]) for part in parts) < _MIN_POINTS:
            return None
        vectors, replicate, rows, images, values = map(np.concatenate, zip(*parts, strict=True))
        points = umap(vectors)
        self._add_summaries(replicate, values)
        in_um = self.source.labels["length_unit"][replicate] == "um"
        shown, owner = np.unique(replicate, return_inverse=True)
        by_feature = [
            _feature_colouring(name, column, in_um)
            for name, column in zip(self.colours, values.T, strict=True)
            if np.isfinite(column).any()
        ]
        times_s = rows["time_s" if kind == "frames" else "start_s"].tolist()
        return {
            "places": _coordinates(points),
            "owner": owner.tolist(),
            "owners": replicate_names(self.source.labels)[shown].tolist(),
            "track": rows["track"].tolist(),
            "frame": rows["frame" if kind == "frames" else "start_frame"].tolist(),
            "time_s": [None if math.isnan(time_s) else round(time_s, 2) for time_s in times_s],
            "coiled": rows["coiled"].astype(int).tolist(),
            "colourings": _label_colourings(labels, shown, owner) + by_feature,
            "paths": [
                {
                    "name": animal,
                    "ages": [labels[row]["age"] for row in ages],
                    "places": _coordinates([self._centre(row, vectors, points) for row in ages]),
                }
                for animal, ages in paths.items()
            ],
            "sheet": _sprite_sheet(images),
        }

    def _sample(self, kind: Kind) -> list[tuple[np.ndarray, ...]]:
        """Draw equally many points from each recording. What a short one lacks, others make up."""
        counts = {id: getattr(metadata, kind) for id, metadata in self.metadata.items()}
        row_of: dict[str, dict[int, int]] = defaultdict(dict)
        for index, row in enumerate(self.source.rows):
            if counts[row["recording"]]:
                row_of[row["recording"]] |= dict.fromkeys(self.tracks[index], index)
        random, parts, left = np.random.default_rng(0), [], _MAX_POINTS
        ids = random.permutation(list(row_of))[:_MAX_RECORDINGS].tolist()
        for done, id in enumerate(sorted(ids, key=counts.__getitem__)):
            size = min(left // (len(ids) - done), counts[id])
            left -= size
            chosen = np.sort(random.choice(counts[id], size, replace=False))
            part = "pose" if kind == "frames" else "behaviour"
            rows, vectors = read_embeddings(self.folder.embeddings(id), kind, part, rows=chosen)
            crops = chosen[:, None] if kind == "frames" else rows["crops"]
            images = read_images(self.folder.crops(id), crops)
            replicate = np.array([row_of[id].get(track, -1) for track in rows["track"].tolist()])
            columns = vectors, replicate, rows, images, self._series_means(id, kind, rows)
            parts.append(tuple(column[replicate >= 0] for column in columns))
        return parts

    def _series_means(self, id: str, kind: Kind, rows: np.ndarray) -> np.ndarray:
        """Return the mean (rows, colours) of each time series during these frames or clips."""
        values = np.full((len(rows), len(self.colours)), np.nan)
        if not self.folder.series(id).exists():
            return values
        times = ["time_s"] if kind == "frames" else ["start_s", "end_s"]
        frames = ["frame"] if kind == "frames" else ["start_frame", "end_frame"]
        is_timed = not np.isnan(rows[times[0]]).any()
        stored = read_series(self.folder.series(id), names=self.colours)
        series_of = {series.track: series for series in stored if series.columns}
        for index, span in enumerate(rows[times if is_timed else frames].tolist()):
            if series := series_of.get(rows["track"][index]):
                clock = series.time_s if is_timed else series.tick
                first, last = np.searchsorted(clock, [span[0] - 1e-4, span[-1] + 1e-4])
                window = slice(first, max(last, first + 1))
                during = np.array([column[window] for column in series.columns.values()])
                count = np.isfinite(during).sum(axis=1)
                mean = np.nansum(during, axis=1) / np.where(count, count, np.nan)
                values[index, [self.colours.index(name) for name in series.columns]] = mean
        return values

    def _add_summaries(self, replicate: np.ndarray, values: np.ndarray) -> None:
        """Give each point its replicate's value of the colours that are columns of the features."""
        names = self.batch.config.names
        asked = [name for name in self.colours if name in names and name not in _USUAL_COLOURS]
        if not asked:
            return
        keys = [
            (row["recording"], row.get("well", "")) for row in row_labels(self.batch, "features")
        ]
        columns = [names.index(name) for name in asked]
        rows = (row[columns] for row in row_values(self.batch, "features"))
        features = dict(zip(keys, rows, strict=True))
        for point, index in zip(values, replicate, strict=True):
            key = self.source.rows[index]["recording"], self.source.rows[index].get("well", "")
            point[[self.colours.index(name) for name in asked]] = features.get(key, np.nan)

    def _centre(self, row: int, sample: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the mean position of a replicate's clips, each at the nearest sampled one."""
        path = self.folder.embeddings(self.source.rows[row]["recording"])
        clips, behaviour = read_embeddings(path, "clips", "behaviour")
        own = behaviour[np.isin(clips["track"], self.tracks[row])]
        own = own[:: len(own) // _CLIPS_PER_AGE + 1]
        return points[squared_distances(own, sample).argmin(axis=1)].mean(axis=0)


def _label_colourings(
    labels: list[dict[str, str]], shown: np.ndarray, owner: np.ndarray
) -> list[dict[str, Any]]:
    rows = [labels[index] for index in shown]
    names = dict.fromkeys(name for row in rows for name in row if name != "length_unit")
    varied = [name for name in names if len({row.get(name, "") for row in rows}) > 1]
    varied.sort(key=lambda name: (name not in GROUPING_LABELS, name == "recording"))
    ages, colourings = np.array([age_of(row) for row in rows]), []
    for name in varied[:_MAX_LABELS]:
        if name == "age" and np.isfinite(ages).all():
            colourings.append({"name": name, "values": rounded(ages[owner])})
        else:
            texts, every = ([row.get(name, "") for row in each] for each in (rows, labels))
            colourings.append({"name": name, "texts": texts, "every": sorted(set(every))})
    return colourings


def _feature_colouring(name: str, values: np.ndarray, in_um: np.ndarray) -> dict[str, Any]:
    unit, scaled_unit = describe(name, length_unit="px").unit, describe(name, length_unit="um").unit
    if unit != scaled_unit and in_um.any():  # pixels and micrometres never share a scale
        unit, values = scaled_unit, np.where(in_um, values, np.nan)
    return {"name": name, "unit": pretty_unit(unit), "values": rounded(values)}


def _coordinates(points: Any) -> list[list[float]]:
    return np.array(points, float).T.round(2).tolist()


def rounded(values: np.ndarray) -> list[float | None]:
    """Return values to three figures, with None for those that are missing."""
    return [float(f"{value:.3g}") if math.isfinite(value) else None for value in values.tolist()]


def _sprite_sheet(images: np.ndarray) -> dict[str, Any]:
    """Return images (points, frames, size, size) as one JPEG, row by row."""
    points, frames, size, _ = images.shape
    rows = math.ceil(points * frames / _SHEET_COLUMNS)
    tiles = np.resize(images, (rows, _SHEET_COLUMNS, size, size))
    sheet = tiles.swapaxes(1, 2).reshape(rows * size, -1)
    shape = _SHEET_COLUMNS * _TILE_PX, rows * _TILE_PX
    sheet = cv2.resize(sheet, shape, interpolation=cv2.INTER_AREA)
    options = cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    jpeg = base64.b64encode(cv2.imencode(".jpg", sheet, options)[1].data).decode()
    return {"jpeg": jpeg, "size": _TILE_PX, "columns": _SHEET_COLUMNS, "each": frames}
