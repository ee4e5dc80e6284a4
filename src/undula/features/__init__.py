"""From tracks to time series and summaries: Tierpsy's feature set, and the usual assays.

`quantities` declares each time series once, and `statistics` derives the summaries from that.
`measuring` computes time series, and `summary` computes summaries.
"""

from undula.features.bouts import EVENT_COLUMNS, Event, event_table
from undula.features.catalogue import (
    SET_NAMES,
    Description,
    check_names,
    describe,
    feature_names,
    glossary,
    series_names,
)
from undula.features.measuring import measure, series_behind, smooth_tracks
from undula.features.statistics import region_summary
from undula.features.summary import (
    GroupMeans,
    Selection,
    SummaryTable,
    TrackFilter,
    normalised_means,
    summarise,
    summarise_by,
)
from undula.features.time_steps import time_step_notes
from undula.posture.eigenworms import Eigenworms, built_in_eigenworms, fit_eigenworms

__all__ = [
    "EVENT_COLUMNS",
    "SET_NAMES",
    "Description",
    "Eigenworms",
    "Event",
    "GroupMeans",
    "Selection",
    "SummaryTable",
    "TrackFilter",
    "built_in_eigenworms",
    "check_names",
    "describe",
    "event_table",
    "feature_names",
    "fit_eigenworms",
    "glossary",
    "measure",
    "normalised_means",
    "region_summary",
    "series_behind",
    "series_names",
    "smooth_tracks",
    "summarise",
    "summarise_by",
    "time_step_notes",
]
