"""The screen on which the scale and the frame rate are set."""

from collections import defaultdict
from typing import Any

import cv2

from undula.app.labels import read_labels, write_calibration
from undula.app.study import Study
from undula.io.local_server import Request, Response, Route, page_text
from undula.io.readers import open_frames
from undula.io.sources import Source
from undula.io.stored.results_folder import Entry
from undula.io.video.frames import FileFrames
from undula.model.errors import InputError, UndulaError
from undula.study.calibration import calibration_options

_NAMES = ("um_per_px", "fps")
_JPEG_QUALITY = 92


def scale_routes(study: Study) -> dict[str, Route]:
    """Return the routes that show a recording's first frame, and save its calibration."""

    def listing(_: Request) -> list[dict[str, Any]]:
        return [
            {"name": study.name_of(source), "folder": page_text(source.name_path.parent), **values}
            for source, values in calibrations(study).items()
        ]

    def stated(request: Request) -> dict[str, float | None]:
        (source,) = _named(study, [request.query.get("name")])
        frames = _frames(source, study.entries_of([source]))
        return {"um_per_px": frames.um_per_px, "fps": frames.fps}

    def image(request: Request) -> Response:
        (source,) = _named(study, [request.query.get("name")])
        frame = next(iter(_frames(source, study.entries_of([source]))), None)
        if frame is None:
            raise InputError(source.files[0], "it has no frames", "Choose another recording")
        jpeg = cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        return Response(jpeg.tobytes(), "image/jpeg")

    def save(request: Request) -> dict[str, int]:
        given = {name: request.body.get(name) for name in _NAMES}
        if not all(value is None or type(value) in (int, float) for value in given.values()):
            raise UndulaError("The scale and the frame rate must be numbers.")
        sources = _named(study, request.body.get("names"))
        values = calibration_options(**given)
        targets = dict.fromkeys(values, sources)
        if "fps" in values and request.body.get("only_missing_fps"):
            entries = study.entries_of(sources)
            targets["fps"] = [source for source in sources if _lacks_fps(source, entries)]
        for name, value in values.items():
            write_calibration(study, targets[name], **{name: value})
        return {name: len(chosen) for name, chosen in targets.items()}

    return {
        "GET /scale": listing,
        "GET /scale/stated": stated,
        "GET /scale/image": image,
        "POST /scale": save,
    }


def _named(study: Study, names: Any) -> list[Source]:
    """Return recordings by their names. A name from the page never becomes part of a path."""
    sources = {study.name_of(source): source for source in study.recordings}
    try:
        return [sources[name] for name in names]
    except (KeyError, TypeError):
        raise UndulaError("The study has no such recording. Reload the page.") from None


def _frames(source: Source, entries: dict[Source, Entry]) -> FileFrames:
    entry = entries.get(source)
    return open_frames(source.files, position=source.part, **(entry.planes if entry else {}))


def _lacks_fps(source: Source, entries: dict[Source, Entry]) -> bool:
    try:
        return _frames(source, entries).fps is None
    except InputError:
        return False


def _new_in_sheet(cells: dict[str, str], entry: Entry | None) -> dict[str, float]:
    """Return the sheet's values that the results have not seen. They replace any others."""
    values = {name: float(cells[name]) for name in _NAMES if cells.get(name)}
    return dict(values.items() - (entry.sheet if entry else {}).items())


def calibrations_in_sheet(study: Study) -> list[tuple[str, dict[str, float]]]:
    """Return the names of the recordings to which the sheet gives any calibration, with that."""
    given = ((source, _new_in_sheet(cells, None)) for source, cells in read_labels(study).items())
    return [(study.name_of(source), dict(sorted(own.items()))) for source, own in given if own]


def calibrations(study: Study) -> dict[Source, dict[str, float]]:
    """Return each recording's scale and frame rate, as far as the sheet and the results say."""
    labels, entries, found = read_labels(study), study.entries_of(study.recordings), {}
    for source in study.recordings:
        values = {}
        if entry := entries.get(source):
            stored = {name: getattr(entry.recording.calibration, name) for name in _NAMES}
            # One that is not tracked yet has only what it was given.
            values = entry.sheet | entry.options
            values |= {name: value for name, value in stored.items() if value}
        found[source] = values | _new_in_sheet(labels.get(source, {}), entry)
    return found


def keep_given_calibration(study: Study) -> None:
    """Copy any ``--um-per-px`` and ``--fps`` of earlier runs to the sheet, or a run drops them."""
    labels, sources_by_values = read_labels(study), defaultdict(list)
    for source, entry in study.entries_of(study.recordings).items():
        replaced = _new_in_sheet(labels.get(source, {}), entry)
        if kept := [each for each in entry.options.items() if each[0] not in replaced]:
            sources_by_values[tuple(kept)].append(source)
    for values, sources in sources_by_values.items():
        write_calibration(study, sources, **dict(values))
