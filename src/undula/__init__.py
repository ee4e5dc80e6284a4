"""From video of C. elegans to midlines, features and a report.

Examples
--------
>>> import undula
>>> results = undula.run("videos", "results", um_per_px=12.5)  # doctest: +SKIP
>>> results.features  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undula.io import open_frames
    from undula.io.foreign.wcon.records import read_wcon
    from undula.model.errors import InputError, UndulaError
    from undula.model.tracking import Overrides
    from undula.pipeline.commands import measure, run, track, write_report
    from undula.pipeline.exporting import export
    from undula.pipeline.feature_options import FeatureOptions
    from undula.pipeline.importing import read_tierpsy_summary, read_tracks, read_tracks_frame
    from undula.pipeline.naming import explain, feature_names, feature_sets
    from undula.pipeline.progress import Progress
    from undula.pipeline.results import Results, load
    from undula.pipeline.simulating import demo, save_simulation, simulate_video

__version__ = "0.1.0.dev0"

__all__ = [
    "FeatureOptions", "InputError", "Overrides", "Progress", "Results", "UndulaError", "demo",
    "explain", "export", "feature_names", "feature_sets", "load", "measure", "open_frames",
    "read_tierpsy_summary", "read_tracks", "read_tracks_frame", "read_wcon", "run",
    "save_simulation", "simulate_video", "track", "write_report",
]  # fmt: skip

# Each name is imported when it is first used, so that `undula --help` need not load NumPy.
_HOMES = {
    "io": ["open_frames"],
    "io.foreign.wcon.records": ["read_wcon"],
    "model.errors": ["InputError", "UndulaError"],
    "model.tracking": ["Overrides"],
    "pipeline.commands": ["measure", "run", "track", "write_report"],
    "pipeline.classifying": ["classify"],
    "pipeline.comparing": ["compare"],
    "pipeline.embedding": ["embed_recordings", "similar_clips"],
    "pipeline.fetching": ["fetch", "search_database"],
    "pipeline.motif_study": ["find_motifs"],
    "pipeline.network": ["network"],
    "pipeline.previewing": ["preview"],
    "pipeline.stimulus": ["stimulus"],
    "live": ["follow"],
    "viewer": ["view"],
    "pipeline.exporting": ["export"],
    "pipeline.feature_options": ["FeatureOptions"],
    "pipeline.importing": ["read_tierpsy_summary", "read_tracks", "read_tracks_frame"],
    "pipeline.naming": ["explain", "feature_names", "feature_sets"],
    "pipeline.progress": ["Progress"],
    "pipeline.results": ["Results", "load"],
    "pipeline.simulating": ["demo", "save_simulation", "simulate_video"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"undula.{home}"), name)
    raise AttributeError(f"module 'undula' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
