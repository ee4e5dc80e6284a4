"""When each recording was stimulated: as an option or the sheet says, or as its frames show."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.io.hdf5 import read_about
from undula.io.results_folder import Entry, ResultsFolder
from undula.io.sheet import _Parser
from undula.io.stimulus_files import read_lighting
from undula.model.errors import InputError, UndulaError
from undula.model.tracking import Tracking
from undula.model.wording import some_of
from undula.pipeline.calibration import calibrated, calibration_of
from undula.stats.pulses import FoundPulses, Pulses, find_pulses, joined_trains

_DISAGREEMENT_S = 0.5

_NO_TIMES = "no stimulus times are given, and its brightness shows no pulse; it is left out"
_STRAY = "the brightness changes abruptly and does not change back, which is not taken for a pulse"
_DIFFERS = (
    "the light in the video comes on at other times than those given, which were used; "
    "check them and the frame rate"
)
_BEYOND = "stimuli that start after the recording ends were left out; times are in seconds"
_AT_START = "a stimulus starts with the recording, so no change can be measured for it"


@dataclass(frozen=True)
class Timing:
    """A recording's pulses. `origin` is ``option``, ``sheet``, ``brighter`` or ``darker``."""

    pulses: list[tuple[float, float]]
    origin: str

    @property
    def was_found(self) -> bool:
        """Whether the times come from the frames."""
        return self.origin in ("brighter", "darker")


def given_pulses(stimuli: str | Pulses | None) -> Pulses:
    """Return the pulses of an option, which may be written as in a sheet."""
    try:
        if isinstance(stimuli, str):
            return _Parser(Path(), decimal_comma=False).stimuli(0, stimuli.casefold())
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
    timings, concerned, failures = {}, defaultdict(list), []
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
    found = _seen(lighting)
    if not (stated := joined_trains(given or entry.recording.stimuli)):
        doubts = [_NO_TIMES] * (not found.pulses) + [_STRAY] * bool(found.stray_steps_s)
        return Timing(found.pulses, "darker" if found.is_darker else "brighter"), doubts
    first_s, last_s = np.fmin.reduce(lighting.time_s), np.fmax.reduce(lighting.time_s)
    pulses = [pulse for pulse in stated if pulse[0] < last_s]
    slack_s = _DISAGREEMENT_S + 1 / calibration.fps
    onsets = np.array([start_s for start_s, _ in stated])
    checks = {
        _DIFFERS: any(np.abs(onsets - start_s).min() > slack_s for start_s, _ in found.pulses),
        _BEYOND: len(pulses) < len(stated),
        _AT_START: onsets[0] <= first_s,
    }
    doubts = [doubt for doubt, holds in checks.items() if holds]
    return Timing(pulses, "option" if given else "sheet"), doubts


def _seen(lighting: Tracking) -> FoundPulses:
    if lighting.brightness is None:
        return FoundPulses([])
    found = find_pulses(lighting.time_s, lighting.brightness)
    if (found.pulses or found.stray_steps_s) and _is_mostly_black(lighting):
        # All the light then comes from the worms, and one that leaves the mask makes a step.
        found = find_pulses(lighting.time_s, lighting.brightness, least_step=1.5)
        return FoundPulses([]) if found.is_darker else found
    return found


def _is_mostly_black(lighting: Tracking) -> bool:
    import cv2

    for snapshot in lighting.snapshots:
        image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        return image is not None and bool((image <= 2).mean() > 0.6)
    return False
