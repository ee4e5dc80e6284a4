"""Open a results folder, a file of tracks or Tierpsy's summary tables from Python."""

from pathlib import Path

from undula import features
from undula.io.stored.results_folder import is_results_folder
from undula.io.trackers.tierpsy_summary import read_summary_pair
from undula.io.trackers.tracks_file import TracksFile
from undula.model.errors import UndulaError
from undula.model.options import PathLike
from undula.model.profiles import Profiles
from undula.model.track import LengthUnit
from undula.model.tracking import Tracking
from undula.study.imported_tracks import import_tracks
from undula.study.results import Results


def load(path: PathLike) -> Results | Tracking:
    """Read a results folder, or any file of tracks.

    Returns
    -------
    Results or Tracking
        `Results` for a folder, and a `Tracking` for a file.

    Examples
    --------
    >>> results = undula.load("results")
    >>> lengths = results.features.groupby("strain")["length_50th"].median()
    """
    path = Path(path).expanduser()
    return read_tracks(path).tracking if path.is_file() else Results(path)


def read_tracks(path: PathLike, *, recording: str = "") -> TracksFile:
    """Read a tracks file of Undula, Tierpsy, Worm Tracker 2, DeepLabCut or SLEAP, WCON or CSV.

    Parameters
    ----------
    recording
        Which one to read, from a table that holds several.

    Returns
    -------
    TracksFile
        The `tracking`, with the frame rate, the scale and the ventral side that the file states.

    Examples
    --------
    >>> id = undula.load("results").recordings[0].id
    >>> file = undula.read_tracks(f"results/recordings/{id}/tracks.h5")
    >>> file.tracks[0].midline.shape[1:], file.tracks[0].unit
    ((49, 2), 'px')
    """
    path = Path(path).expanduser()
    folder = path.resolve().parent.parent.parent
    if path.name != "tracks.h5" or not is_results_folder(folder):
        return import_tracks(path, recording)
    results, id = Results(folder), path.resolve().parent.name
    known = results.recording(id)
    return TracksFile(
        tracking=results.tracking(id),
        fps=known.calibration.fps,
        um_per_px=known.calibration.um_per_px,
        ventral_side=known.ventral_side,
    )


def read_tierpsy_summary(path: PathLike, *, length_unit: LengthUnit | None = None) -> Profiles:
    """Read a pair of Tierpsy's summary tables, given either file.

    Parameters
    ----------
    length_unit
        ``um`` or ``px``. Tierpsy's tables do not say, so without it the ``length_unit`` column
        is ``unknown``, and the units have the word ``length`` in its place.

    Returns
    -------
    Profiles
        A row per file or well, with Tierpsy's features.
    """
    if length_unit not in (None, "um", "px"):
        raise UndulaError(f"length_unit is {length_unit!r}; give um or px.")
    profiles = read_summary_pair(Path(path).expanduser())
    if length_unit:
        profiles.labels["length_unit"] = length_unit
    stated = {*profiles.labels["length_unit"]} & {"um", "px"}
    unit, known = stated.pop() if stated else "length", set(features.feature_names())
    for name in profiles.values:
        profiles.units[name] = (
            features.describe(name, length_unit=unit).unit if name in known else ""
        )
    return profiles
