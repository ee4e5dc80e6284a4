"""What a study's settings ask to be measured."""

import hashlib
from functools import cached_property

from undula import features
from undula.io.stored.results_folder import ResultsFolder, Settings
from undula.io.tabular.eigenworms import read_eigenworms
from undula.io.tabular.regions import LAWN
from undula.model.errors import InputError
from undula.study.feature_options import FeatureOptions
from undula.study.fingerprints import hash_of

FOR_REPORT = ("length_50th", "speed_50th", "centroid_speed_50th")

_FILE_OPTIONS = ("feature_set", "eigenworms", "regions")


class FeatureConfig:
    """The feature options in force, with the content of the files that they name.

    Parameters
    ----------
    folder
        None for a study in memory.
    """

    def __init__(self, folder: ResultsFolder | None, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        try:
            self.options = FeatureOptions(**settings.features)
        except TypeError as error:
            source = folder.settings if folder else "The settings"
            raise InputError(source, f"it is damaged ({error})", "Undo the edit") from None

    @cached_property
    def regions(self) -> list[str]:
        """The names of the study's regions, in the order of their file."""
        shapes = self.settings.regions
        return list(dict.fromkeys(each["name"] for each in shapes if each["name"] != LAWN))

    @cached_property
    def names(self) -> list[str]:
        """The summaries in the tables: those of the set, then those of the regions."""
        names = self.settings.feature_names or features.feature_names(str(self.options.feature_set))
        index = ["chemotaxis_index"] if {"test", "control"} <= set(self.regions) else []
        return list(dict.fromkeys([*names, *index, *map(features.region_summary, self.regions)]))

    @cached_property
    def columns(self) -> list[str]:
        """The time series behind the tables, the filters and the report, without the regions'."""
        limits = self.options.sizes
        needs = (name for limit in limits for name in features.TrackFilter(**{limit: 0}).needs)
        return features.series_behind([*self.names, *needs, *features.EVENT_COLUMNS, *FOR_REPORT])

    @cached_property
    def uses_eigenworms(self) -> bool:
        """Whether any of the `columns` depends on the eigenworms."""
        return any("eigen_projection" in name for name in self.columns)

    @cached_property
    def eigenworms(self) -> features.Eigenworms | None:
        """The eigenworms that the folder has saved; None for the built-in ones."""
        record = self.settings.eigenworms
        if self.folder is None or "mark" not in record:
            return None
        path = self.folder.eigenworms
        if path.exists():
            basis = read_eigenworms(path, origin=record["origin"])
            if eigenworms_record(basis)["mark"] == record["mark"]:
                return basis
        remedy = "Run `undula features` with --eigenworms again"
        raise InputError(path, "it is missing or was changed", remedy)

    @cached_property
    def tables(self) -> list[str]:
        """The tables that are asked for."""
        options = self.options
        by_window = bool(options.windows or options.window_s)
        asked = {
            "features": True,
            "events": True,
            "evidence": True,
            "features_by_recording": options.per_recording,
            "features_by_track": options.per_track,
            "features_by_window": by_window,
            "features_by_track_and_window": options.per_track and by_window,
        }
        return [table for table, is_asked in asked.items() if is_asked]

    @cached_property
    def series_hash(self) -> str:
        """A hash of the settings that change time series, without the regions."""
        basis = self.settings.eigenworms if self.uses_eigenworms else {}
        return hash_of(self.columns, basis.get("origin"), basis.get("mark"))

    @cached_property
    def summaries_hash(self) -> str:
        """A hash of the settings that change the summaries of given time series."""
        options = self.settings.features.items()
        return hash_of(self.names, {key: own for key, own in options if key not in _FILE_OPTIONS})


def eigenworms_record(basis: features.Eigenworms) -> dict[str, str]:
    """Return what ``settings.toml`` stores about eigenworms. ``mark`` is their hash."""
    digest = hashlib.sha256(basis.vectors.tobytes()).hexdigest()[:20]
    return {"origin": basis.origin, "mark": digest}
