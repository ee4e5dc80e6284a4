"""When each recording was stimulated: as an option or the sheet says, or as its frames show."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from undula.analyses.stimulus.files import read_lighting
from undula.analyses.stimulus.pulses import (
    FoundPulses,
    Pulses,
    find_pulses,
    joined_trains,
    room_around,
)
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.tabular.sheet import parse_stimuli
from undula.model.errors import InputError, UndulaError
from undula.model.tracking import Tracking
from undula.model.wording import some_of
from undula.study.stages import calibrated, calibration_of

_DISAGREEMENT_S = 0.5
_NEARLY_WHITE, _GLARING_GAIN = 245, 3

_NO_TIMES = "left out, as no stimulus times are given and the brightness shows no pulse"
_STRAY = "the brightness changes abruptly and does not change back, which is not taken for a pulse"
_DIFFERS = (
    "the light in the video comes on at other times than those given, which were used; "
    "check them and the frame rate"
)
_GLARE = (
    "the pulse overexposes the picture, which changes measured sizes by itself. Trust only what "
    "differs from a control under the same light"
)
_BEYOND = "stimuli that start after the recording ends were left out; times are in seconds"
_AT_START = "a stimulus starts with the recording, so no change can be measured for it"


@dataclass(frozen=True, eq=False)
class Timing:
    """A recording's pulses. `origin` is ``option``, ``sheet``, ``brighter`` or ``darker``."""

    pulses: list[tuple[float, float]]
    origin: str
    room_s: np.ndarray

    @property
    def was_found(self) -> bool:
        """Whether the times come from the frames."""
        return self.origin in ("brighter", "darker")


def given_pulses(stimuli: str | Pulses | None) -> Pulses:
    """Return the pulses of an option, which may be written as in a sheet."""
    try:
        if isinstance(stimuli, str):
            return parse_stimuli(stimuli)
        pulses = [(float(on), float(off)) for on, off in (() if stimuli is None else stimuli)]
        if all(0 <= start_s < end_s < math.inf for start_s, end_s in pulses):
            return pulses
    except (InputError, TypeError, ValueError):
        pass
    raise UndulaError(f"--stimuli is {stimuli!r}; give starts and ends in seconds, as 5-15 45-55.")


def timings_of(
    folder: ResultsFolder, entries: list[Entry], given: Pulses
) -> tuple[dict[str, Timing], list[str], list[InputError]]:
    """Return the pulses of the recordings that have any, doubts about them, and failures."""
    timings: dict[str, Timing] = {}
    concerned, failures = defaultdict(list), []
    for entry in entries:
        try:
            timing, doubts = _timing(folder, entry, given)
        except InputError as error:
            failures.append(error)
            continue
        timings |= {entry.id: timing} if timing.pulses else {}
        for doubt in doubts:
            concerned[doubt].append(entry.id)
    doubts = [f"{some_of(ids)}: {doubt}." for doubt, ids in concerned.items()]
    if len(counts := {len(each.pulses) for each in timings.values() if each.was_found}) > 1:
        doubts.append(
            f"From {min(counts)} to {max(counts)} pulses were found in a recording. If all had "
            "the same protocol, check stimulus_pulses.csv and give the times with --stimuli."
        )
    return timings, doubts, failures


def _timing(folder: ResultsFolder, entry: Entry, given: Pulses) -> tuple[Timing, list[str]]:
    about = read_about(folder.tracks(entry.id), "tracks")
    if (calibration := calibration_of(entry, about)).fps is None:
        raise InputError(entry.source, "its frame rate is unknown", "Give it with --fps")
    lighting = calibrated(read_lighting(folder.tracks(entry.id)), about, calibration)
    found = pulses_seen(lighting)
    first_s, last_s = np.fmin.reduce(lighting.time_s), np.fmax.reduce(lighting.time_s)
    if not (stated := joined_trains(given or entry.recording.stimuli)):
        doubts = [_NO_TIMES] * (not found.pulses) + [_STRAY] * bool(found.stray_steps_s)
        doubts += [_GLARE] * _has_glare(lighting, found.pulses)
        origin = "darker" if found.is_darker else "brighter"
        return Timing(found.pulses, origin, room_around(found.pulses, first_s, last_s)), doubts
    pulses = [pulse for pulse in stated if pulse[0] < last_s]
    slack_s = _DISAGREEMENT_S + 1 / calibration.fps
    onsets = np.array([start_s for start_s, _ in stated])
    checks = {
        _DIFFERS: any(np.abs(onsets - start_s).min() > slack_s for start_s, _ in found.pulses),
        _GLARE: _has_glare(lighting, found.pulses),
        _BEYOND: len(pulses) < len(stated),
        _AT_START: onsets[0] <= first_s,
    }
    doubts = [doubt for doubt, holds in checks.items() if holds]
    origin = "option" if given else "sheet"
    return Timing(pulses, origin, room_around(pulses, first_s, last_s)), doubts


def pulses_seen(lighting: Tracking) -> FoundPulses:
    """Return the pulses that a recording's frames show."""
    if lighting.brightness is None:
        return FoundPulses([])
    found = find_pulses(lighting.time_s, lighting.brightness)
    if (found.pulses or found.stray_steps_s) and (share := _light_from_objects(lighting)) > 0.01:
        # A worm that leaves the mask or the picture makes a step, but none larger than its light.
        found = find_pulses(lighting.time_s, lighting.brightness, least_step=1.5 * share)
        return FoundPulses([]) if found.is_darker and share > 0.3 else found
    return found


def _has_glare(lighting: Tracking, pulses: Pulses) -> bool:
    if lighting.brightness is None or not pulses:
        return False
    is_lit = np.searchsorted(np.ravel(pulses), lighting.time_s, "right") % 2 == 1
    lit, unlit = (np.median(lighting.brightness[rows]) for rows in (is_lit, ~is_lit))
    return bool(lit > unlit and lit > min(_NEARLY_WHITE, _GLARING_GAIN * unlit))


def _light_from_objects(lighting: Tracking) -> float:
    """Return the share of the light that stands out of a blank background; 0 without one."""
    import cv2

    for snapshot in lighting.snapshots:
        image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        grey = np.asarray(image, np.float32)[::3, ::3]
        if (np.abs(grey - (background := np.median(grey))) <= 2).mean() > 0.5:
            return float(np.abs(grey - background).mean() / max(grey.mean(), 1e-3))
    return 0.0
