"""A study of trackings that are in memory, without a results folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry, Settings
from undula.io.tabular.cell_text import letters
from undula.io.tabular.sheet import SheetEntry, entries_of_frame
from undula.io.trackers.tracks_file import TracksFile
from undula.io.video.timing import true_rate
from undula.model.errors import UndulaError
from undula.model.plates import place_wells, with_well_names
from undula.model.profiles import Profiles
from undula.model.recording import Calibration, Recording
from undula.model.study import Study
from undula.model.track import LengthUnit
from undula.model.tracking import Tracking
from undula.model.wording import counted, some_of
from undula.study.calibration import apply_calibration, calibration_in_force, calibration_options
from undula.study.check_step import NO_FRAME_RATE
from undula.study.feature_config import FeatureConfig
from undula.study.feature_options import FeatureOptions
from undula.study.feature_settings import apply_options, fit_on_controls
from undula.study.labelling import apply_row
from undula.study.progress import Progress
from undula.study.regions import Shapes, is_in_um, shapes_of, with_lawn
from undula.study.study_tables import glossary, label_columns, labelled_rows
from undula.study.summaries import measure_series, summarise

Trackings: TypeAlias = (
    Tracking | TracksFile | Sequence[Tracking | TracksFile] | Mapping[str, Tracking | TracksFile]
)
"""One tracking, a list of them, or a mapping from names to them."""


@dataclass(frozen=True, eq=False)
class InMemoryRecording:
    """One tracking, with the attributes that analyses read of a `StoredRecording`."""

    entry: Entry
    tracking: Tracking
    shapes: Shapes = field(default_factory=list)

    @property
    def id(self) -> str:
        """Its name."""
        return self.entry.id

    @property
    def recording(self) -> Recording:
        """Its labels, calibration and stimuli."""
        return self.entry.recording

    @property
    def calibration(self) -> Calibration:
        """The frame rate and the scale."""
        return self.recording.calibration

    @property
    def length_unit(self) -> LengthUnit:
        """The unit of its features."""
        return "um" if self.calibration.um_per_px or is_in_um(self.tracking) else "px"

    def load_tracking(self) -> Tracking:
        """Return the `tracking`."""
        return self.tracking

    def excluded_areas(self, _: Tracking) -> list[np.ndarray]:
        """Return no areas, as there are no edits."""
        return []

    def excluded_places(self) -> np.ndarray:
        """Return no places, as there are no edits."""
        return np.empty((0, 2))


class InMemoryStudy:
    """Trackings with their labels.

    Parameters
    ----------
    source
        Trackings without names are called ``1``, ``2`` and so on, unless `labels` names them.
    labels
        A row per tracking, or per `well` of it, with the columns of a study sheet. The
        ``recording`` column names the trackings, as does an index or a column that holds the keys
        of `source`. Otherwise the rows are taken in order.
    fps, um_per_px
        In place of those in `labels`. By default the frame rate is that of each tracking's times.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> plates = [simulate(duration_s=4, seed=seed).truth for seed in (1, 2)]
    >>> study = InMemoryStudy(plates, labels=pd.DataFrame({"strain": ["N2", "unc-9"]}))
    >>> study.measure(FeatureOptions(feature_set="tierpsy_8")).labels[["recording", "strain"]]
      recording strain
    0         1     N2
    1         2  unc-9
    """

    def __init__(
        self,
        source: "Trackings | InMemoryStudy",
        labels: pd.DataFrame | None = None,
        *,
        fps: float | None = None,
        um_per_px: float | None = None,
    ) -> None:
        options = calibration_options(fps, um_per_px)
        self.recordings: list[InMemoryRecording]
        if isinstance(source, InMemoryStudy):
            if labels is not None or options:
                raise UndulaError("Give labels, --fps and --um-per-px when the study is made.")
            self.recordings = source.recordings
            return
        named, rows = _named(source, labels)
        self.recordings = [_recording(id, named[id], rows.get(id), options) for id in named]

    @property
    def study(self) -> Study:
        """The recordings' labels."""
        return Study([each.recording for each in self.recordings])

    def measure(
        self,
        options: FeatureOptions | None = None,
        progress: Progress | None = None,
        *,
        control: str | None = None,
    ) -> Profiles:
        """Return the features, with a row per recording or well.

        With ``per_track``, ``per_recording`` or time windows, the rows are those instead.
        `control` names the group on which ``eigenworms="controls"`` are fitted.
        """
        options, progress, settings = (
            options or FeatureOptions(),
            progress or Progress(),
            Settings(),
        )
        if options.per_recording and (options.per_track or options.windows or options.window_s):
            raise UndulaError("In memory there is one table. Give --per-recording by itself.")
        entries = [each.entry for each in self.recordings]
        basis = apply_options(options, settings, entries, progress.warn)
        config = FeatureConfig(None, settings)
        if config.options.eigenworms == "controls":
            group = self.study.find_control(control) if control else None
            basis = fit_on_controls(self.recordings, group)
        config.eigenworms = basis
        table, rows, values = config.tables[-1], [], []
        table = table if table.startswith("features") else "features"
        for each in self.recordings:
            shapes = shapes_of(settings.regions, each.id)
            tracking = with_lawn(each.tracking, shapes, each.calibration.um_per_px)
            each = replace(each, tracking=tracking, shapes=shapes)
            tables, metadata = summarise(each, measure_series(each, config), config)
            if each.calibration.fps is None and len(tracking.time_s) > 1:
                progress.warn(f"{each.id}: {NO_FRAME_RATE}")
            for text in metadata.doubts:
                progress.warn(f"{each.id}: {text}")
            rows += labelled_rows(each.entry, table, tables[table].keys, metadata.unit, config)
            values.append(tables[table].values.astype(np.float32))
        origin = basis.origin if basis else "built-in"
        described = glossary(config.names, [each.length_unit for each in self.recordings], origin)
        return Profiles(
            pd.DataFrame(rows, columns=list(label_columns(rows, table)), dtype=str).fillna(""),
            pd.DataFrame(np.vstack(values), columns=config.names, dtype=float),
            {name: unit for name, (unit, _) in described.items()},
            {name: meaning for name, (_, meaning) in described.items()},
        )


def holds_trackings(source: object) -> bool:
    """Return whether a command's source is trackings in memory, and not a folder or a table."""
    if isinstance(source, Mapping):
        source = list(source.values())
    if isinstance(source, list | tuple):
        return any(isinstance(each, Tracking | TracksFile) for each in source)
    return isinstance(source, Tracking | TracksFile | InMemoryStudy)


def _named(
    source: Trackings, labels: pd.DataFrame | None
) -> tuple[dict[str, Any], dict[str, SheetEntry]]:
    """Return the trackings and their rows of labels, both by name."""
    trackings: Any = [source] if isinstance(source, Tracking | TracksFile) else source
    if labels is not None and not isinstance(labels, pd.DataFrame):
        raise UndulaError("`labels` must be a pandas data frame, with a row per tracking.")
    if labels is not None:
        labels = _with_recording_column(labels, trackings)
    has_names = labels is not None and "recording" in labels
    if isinstance(trackings, Mapping):
        names = list(map(str, trackings))
        trackings = list(trackings.values())
    elif labels is not None and has_names:
        names = list(labels["recording"].astype(str).unique())
    else:
        names = [str(number) for number in range(1, len(trackings) + 1)]
    if not trackings or not all(isinstance(each, Tracking | TracksFile) for each in trackings):
        raise UndulaError("Give a Tracking, a list of them, or a mapping from names to them.")
    count = len(set(names)) if labels is None or has_names else len(labels)
    if count != len(trackings):
        raise UndulaError(
            f"There are labels or names for {count:,}, but {counted(len(trackings), 'tracking')}. "
            "Give `labels` a row per tracking, or name the trackings in its `recording` column."
        )
    rows = {}
    if labels is not None:
        rows = entries_of_frame(labels if has_names else labels.assign(recording=names))
        if unmatched := sorted(rows.keys() ^ set(names)):
            raise UndulaError(
                f"The `recording` column of `labels` and the trackings' names differ in "
                f"{some_of(unmatched)}. Give labels for each tracking, and no others."
            )
    return dict(zip(names, trackings, strict=True)), rows


def _with_recording_column(labels: pd.DataFrame, trackings: Any) -> pd.DataFrame:
    """Return labels whose index or other column names the trackings, with that as ``recording``."""
    if "recording" in labels:
        return labels
    if all(name is not None and name not in labels for name in labels.index.names):
        labels = labels.reset_index()
    names = set(map(str, trackings)) if isinstance(trackings, Mapping) else None
    for column in labels:
        if letters(str(column)) == "recording":
            return labels.rename(columns={column: "recording"})
    for cells in (labels.index, *(labels[column] for column in labels)):
        if not is_numeric_dtype(cells) and set(cells.astype(str)) == names:
            return labels.assign(recording=list(cells))
    return labels


def _recording(
    id: str, given: Tracking | TracksFile, row: SheetEntry | None, options: dict[str, float]
) -> InMemoryRecording:
    if isinstance(given, Tracking):
        given = TracksFile(tracking=given, fps=true_rate(given.time_s, None))
    entry = Entry(recording=Recording(id=id, source=str(Path(id))))
    if row:
        apply_row(entry, row)
    entry.options = options
    metadata = TracksMetadata(
        fps=given.fps, um_per_px=given.um_per_px, ticks=given.ticks, in_um=is_in_um(given.tracking)
    )
    calibration = calibration_in_force(entry, metadata)
    side = entry.recording.ventral_side
    side = given.ventral_side if side == "unknown" else side
    entry.recording = replace(
        entry.recording, calibration=calibration, ventral_side=side, bad_wells=given.bad_wells
    )
    tracking = apply_calibration(given.tracking, metadata, calibration)
    names = place_wells(entry.recording, tracking).names
    return InMemoryRecording(entry, with_well_names(tracking, names))
