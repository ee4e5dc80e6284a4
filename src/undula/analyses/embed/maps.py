"""A sample of a study's poses and clips, laid out by UMAP, with all that the report shows of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from undula import features
from undula.analyses.embed.files import read_embeddings, read_images
from undula.analyses.embed.profiles import squared_distances
from undula.analyses.embed.section import Cloud, Colouring
from undula.analyses.embed.umap import umap
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.series import read_series
from undula.io.tabular.profiles import read_profiles
from undula.model.errors import UndulaError
from undula.model.wording import nearest

MOST_POINTS = 1200
MOST_PATHS = 12
_FEWEST_POINTS = 10
_MOST_RECORDINGS = 300
_CLIPS_PER_STOP = 200
_USUAL_COLOURS = (
    *("minor_axis", "speed", "angular_velocity", "bend_amplitude", "bend_frequency", "length"),
    *(f"eigen_projection_{order}" for order in range(1, 5)),
)


@dataclass(frozen=True)
class Replicate:
    """A recording or a well: its row's labels, its tracks, and its values in the table."""

    labels: dict[str, str]
    tracks: list[int]
    values: np.ndarray

    @property
    def recording(self) -> str:
        """The id of its recording."""
        return self.labels["recording"]


def check_colours(names: Sequence[str]) -> None:
    """Refuse a name that is neither a time series nor a summary."""
    for name in names:
        try:
            features.describe(name)
        except UndulaError:
            close = nearest(name, [*_USUAL_COLOURS, *features.feature_names()])
            raise UndulaError(
                f"--colour-by {name!r} is no feature. Did you mean {close}?"
            ) from None


def cloud_of(
    folder: ResultsFolder,
    replicates: Sequence[Replicate],
    kind: Literal["frames", "clips"],
    *,
    counts: dict[str, int],
    colours: Sequence[str],
    paths: dict[str, list[int]],
) -> Cloud | None:
    """Lay out a sample of the frames or clips, of which each recording has `counts`.

    `paths` gives animals' replicates in order of age. Returns None if there are too few points.
    """
    members, random = defaultdict(list), np.random.default_rng(0)
    for place, replicate in enumerate(replicates):
        if counts[replicate.recording]:
            members[replicate.recording].append(place)
    ids = random.permutation(list(members))[:_MOST_RECORDINGS].tolist()
    names, parts, left = list(dict.fromkeys([*colours, *_USUAL_COLOURS])), [], MOST_POINTS
    # Every recording gets an equal share, and what a short one leaves goes to the others.
    for done, id in enumerate(sorted(ids, key=counts.__getitem__)):
        size = min(left // (len(ids) - done), counts[id])
        chosen, left = np.sort(random.choice(counts[id], size, replace=False)), left - size
        owners = {track: place for place in members[id] for track in replicates[place].tracks}
        parts.append(_points(folder, id, kind, chosen, owners, names))
    if sum(len(part[0]) for part in parts) < _FEWEST_POINTS:
        return None
    vectors, owner, rows, images, values = map(np.concatenate, zip(*parts, strict=True))
    places, units = umap(vectors), [replicates[place].labels["length_unit"] for place in owner]
    _fill_summaries(folder, [replicates[place] for place in owner], names, values)
    return Cloud(
        places=places,
        replicate=owner,
        track=rows["track"],
        frame=rows["frame" if kind == "frames" else "start_frame"],
        time_s=rows["time_s" if kind == "frames" else "start_s"],
        coiled=rows["coiled"],
        images=images,
        colourings=[
            _colouring(name, column, units)
            for name, column in zip(names, values.T, strict=True)
            if np.isfinite(column).any()
        ],
        paths={
            name: [(stop, _centre(folder, replicates[stop], vectors, places)) for stop in stops]
            for name, stops in list(paths.items())[:MOST_PATHS]
        },
    )


def _points(
    folder: ResultsFolder,
    id: str,
    kind: Literal["frames", "clips"],
    chosen: np.ndarray,
    owners: dict[int, int],
    names: list[str],
) -> tuple[np.ndarray, ...]:
    part: Literal["pose", "behaviour"] = "pose" if kind == "frames" else "behaviour"
    rows, vectors = read_embeddings(folder.embeddings(id), kind, part, rows=chosen)
    crops = chosen[:, None] if kind == "frames" else rows["crops"]
    timed = not np.isnan(rows["time_s" if kind == "frames" else "start_s"]).any()
    ends = {
        "frames": ["time_s"] if timed else ["frame"],
        "clips": ["start_s", "end_s"] if timed else ["start_frame", "end_frame"],
    }
    spans = rows[ends[kind]].tolist()
    values = np.full((len(rows), len(names)), np.nan)
    if folder.series(id).exists():
        series = {each.track: each for each in read_series(folder.series(id), names=names)}
        for row, span, into in zip(rows, spans, values, strict=True):
            if (own := series.get(row["track"])) is None or not own.columns:
                continue
            axis = own.time_s if timed else own.tick  # without a clock, ticks are frames
            first, last = np.searchsorted(axis, [span[0] - 1e-4, span[-1] + 1e-4])
            during = np.array([each[first : max(last, first + 1)] for each in own.columns.values()])
            known = np.isfinite(during).sum(axis=1)
            mean = np.where(known, np.nansum(during, axis=1) / np.maximum(known, 1), np.nan)
            into[[names.index(name) for name in own.columns]] = mean
    owner = np.array([owners.get(track, -1) for track in rows["track"].tolist()])
    images = read_images(folder.crops(id), crops)
    return tuple(each[owner >= 0] for each in (vectors, owner, rows, images, values))


def _fill_summaries(
    folder: ResultsFolder, owners: Sequence[Replicate], names: list[str], values: np.ndarray
) -> None:
    """Give each point its replicate's value of any name that is a column of the features."""
    asked = [name for name in names if name not in _USUAL_COLOURS]
    if not asked or not folder.features.exists():
        return
    table = read_profiles(folder.features)
    wells = table.labels.get("well", [""] * len(table.labels))
    keys = list(zip(table.labels["recording"], wells, strict=True))
    for name in {*asked} & {*table.values.columns}:
        known = dict(zip(keys, table.values[name], strict=True))
        values[:, names.index(name)] = [
            known.get((each.recording, each.labels.get("well", "")), np.nan) for each in owners
        ]


def _colouring(name: str, values: np.ndarray, length_units: list[str]) -> Colouring:
    in_um, in_px = (features.describe(name, length_unit=unit).unit for unit in ("um", "px"))
    scaled = np.array(length_units) == "um"
    if in_um != in_px and scaled.any():  # pixels and micrometres never share a scale
        return Colouring(name, in_um, np.where(scaled, values, np.nan))
    return Colouring(name, in_px, values)


def _centre(
    folder: ResultsFolder, replicate: Replicate, sample: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return the mean place of a replicate's clips, each put where the nearest of `sample` is."""
    clips, behaviour = read_embeddings(folder.embeddings(replicate.recording), "clips", "behaviour")
    own = behaviour[np.isin(clips["track"], replicate.tracks)]
    own = own[:: len(own) // _CLIPS_PER_STOP + 1]
    return places[squared_distances(own, sample).argmin(axis=1)].mean(axis=0)
