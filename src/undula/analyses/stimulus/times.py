"""When each recording was stimulated: as an option or the sheet says, or as its frames show."""

from dataclasses import dataclass

import cv2
import numpy as np

from undula.analyses.stimulus.pulses import (
    FoundPulses,
    Pulses,
    find_pulses,
    joined_trains,
    room_around,
    with_durations,
)
from undula.io.stored.hdf5 import reading
from undula.model.errors import InputError
from undula.model.tracking import Snapshot, Tracking
from undula.study.stored_recording import StoredRecording, TrackedRecording

_DISAGREEMENT_S = 0.5
_NEARLY_WHITE = 245
_OVEREXPOSING_GAIN = 3

_NO_TIMES = "left out, as no stimulus times are given and the brightness shows no pulse"
_STRAY = "the brightness changes abruptly and does not change back, which is not counted as a pulse"
_DIFFERS = (
    "the light in the video comes on at other times than those given, which were used; "
    "check them and the frame rate"
)
_OVEREXPOSED = (
    "the pulse overexposes the image, which itself changes measured sizes. Trust only what "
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
    def durations_s(self) -> np.ndarray:
        """How long each pulse lasts, as it is aligned."""
        return np.diff(with_durations(self.pulses))[:, 0].round(6)

    @property
    def are_taps(self) -> bool:
        """Whether none of the stimuli has a duration."""
        return all(start_s == end_s for start_s, end_s in self.pulses)

    @property
    def was_found(self) -> bool:
        """Whether the times come from the frames."""
        return self.origin in ("brighter", "darker")


def timing_of(recording: TrackedRecording, given: Pulses) -> tuple[Timing, list[str]]:
    """Return one recording's pulses, and warnings about them."""
    fps = recording.calibration.fps
    if fps is None:
        raise InputError(recording.recording.source, "its frame rate is unknown", "Give --fps")
    lighting = _lighting(recording)
    found = pulses_seen(lighting)
    first_s, last_s = np.fmin.reduce(lighting.time_s), np.fmax.reduce(lighting.time_s)
    if stated := joined_trains(given or recording.recording.stimuli):
        pulses = [pulse for pulse in stated if pulse[0] < last_s]
        origin = "option" if given else "sheet"
        onsets = np.array(stated)[:, 0]
        errors_s = [np.abs(onsets - start_s).min() for start_s, _ in found.pulses]
        checks = {
            _DIFFERS: max(errors_s, default=0) > _DISAGREEMENT_S + 1 / fps,
            _BEYOND: len(pulses) < len(stated),
            _AT_START: onsets[0] <= first_s,
        }
    else:
        pulses, origin = found.pulses, "darker" if found.is_darker else "brighter"
        checks = {_NO_TIMES: not pulses, _STRAY: bool(found.stray_steps_s)}
    checks[_OVEREXPOSED] = _is_overexposed(lighting, found.pulses)
    warnings = [warning for warning, applies in checks.items() if applies]
    return Timing(pulses, origin, room_around(with_durations(pulses), first_s, last_s)), warnings


def _lighting(recording: TrackedRecording) -> Tracking:
    """Return the times, the brightness and a snapshot, without reading stored tracks."""
    if not isinstance(recording, StoredRecording):
        return recording.tracking
    with reading(recording.folder.tracks(recording.id), "tracks") as file:
        images = [file["snapshots/0"][()].tobytes()] if "snapshots/0" in file else []
        lighting = Tracking(
            tracks=[],
            time_s=file["time_s"][()],
            brightness=file["brightness"][()] if "brightness" in file else None,
            snapshots=[Snapshot(0, 1.0, jpeg) for jpeg in images],
        )
    return recording.calibrated(lighting)


def pulses_seen(lighting: Tracking) -> FoundPulses:
    """Return the pulses that a recording's frames show."""
    if lighting.brightness is None:
        return FoundPulses([])
    found = find_pulses(lighting.time_s, lighting.brightness)
    fraction = _light_from_objects(lighting) if found.pulses or found.stray_steps_s else 0
    if fraction > 0.01:
        # A worm that leaves the mask or the image makes a step, but none larger than its light.
        found = find_pulses(lighting.time_s, lighting.brightness, min_step=1.5 * fraction)
        return FoundPulses([]) if found.is_darker and fraction > 0.3 else found
    return found


def _is_overexposed(lighting: Tracking, pulses: Pulses) -> bool:
    if lighting.brightness is None or not pulses:
        return False
    is_lit = np.searchsorted(np.ravel(pulses), lighting.time_s, "right") % 2 == 1
    lit, unlit = (np.median(lighting.brightness[rows]) for rows in (is_lit, ~is_lit))
    return bool(lit > unlit and lit > min(_NEARLY_WHITE, _OVEREXPOSING_GAIN * unlit))


def _light_from_objects(lighting: Tracking) -> float:
    """Return the fraction of the light from objects on a blank background; 0 without one."""
    for snapshot in lighting.snapshots[:1]:
        image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        grey = np.asarray(image, np.float32)[::3, ::3]
        background = np.median(grey)
        if (np.abs(grey - background) <= 2).mean() > 0.5:
            return float(np.abs(grey - background).mean() / max(grey.mean(), 1e-3))
    return 0.0
