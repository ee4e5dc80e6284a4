"""What a folder's settings ask to be measured, and the fingerprints of that."""

import hashlib
import json
from functools import cached_property

from undula import features
from undula.io.stored.results_folder import ResultsFolder, Settings
from undula.io.tabular.regions import LAWN
from undula.model.errors import InputError
from undula.study.feature_options import FeatureOptions

FOR_REPORT = ("length_50th", "speed_50th", "centroid_speed_50th")

_FILES = ("feature_set", "eigenworms", "regions")


def fingerprint(*parts: object) -> str:
    """Return a short mark of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


class Recipe:
    """The feature options in force, with what their files held."""

    def __init__(self, folder: ResultsFolder, settings: Settings) -> None:
        self.settings = settings
        try:
            self.options = FeatureOptions(**settings.features)
        except TypeError as error:
            raise InputError(folder.settings, f"it is damaged ({error})", "Undo the edit") from None

    @cached_property
    def regions(self) -> list[str]:
        """The names of the study's regions, in the order of their file."""
        shapes = self.settings.regions
        return list(dict.fromkeys(each["name"] for each in shapes if each["name"] != LAWN))

    @cached_property
    def names(self) -> list[str]:
        """The summaries in the tables: those of the set, then those of the regions."""
        names = self.settings.feature_names or features.feature_names(str(self.options.feature_set))
        index = ["chemotaxis_index"] if {"test", "control"} <= {*self.regions} else []
        return list(dict.fromkeys([*names, *index, *map(features.region_summary, self.regions)]))

    @cached_property
    def columns(self) -> list[str]:
        """The time series behind the tables, the filters and the report, regions apart."""
        limits = self.options.sizes
        needs = (name for limit in limits for name in features.TrackFilter(**{limit: 0}).needs)
        return features.series_behind([*self.names, *needs, *features.EVENT_COLUMNS, *FOR_REPORT])

    @cached_property
    def uses_eigenworms(self) -> bool:
        """Whether any time series depends on the basis."""
        return any("eigen_projection" in name for name in self.columns)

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
    def series_fingerprint(self) -> str:
        """A mark of all in the settings that changes time series, regions apart."""
        basis = self.settings.eigenworms if self.uses_eigenworms else {}
        return fingerprint(self.columns, basis.get("origin"), basis.get("mark"))

    @cached_property
    def summaries_fingerprint(self) -> str:
        """A mark of all in the settings that changes the summaries of given time series."""
        given = {
            name: value for name, value in self.settings.features.items() if name not in _FILES
        }
        return fingerprint(self.names, given)
