"""How the recordings were tracked and measured, in sentences for a paper."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from undula.model.figures import pretty_unit
from undula.model.track import POINTS
from undula.model.tracking import FOREGROUNDS
from undula.model.wording import counted
from undula.report.page import RecordingPage
from undula.report.quantities import number, percent

FEATURES_PAPER = (
    "Javer A, Ripoll-Sánchez L, Brown AEX (2018). Powerful and interpretable behavioural features "
    "for quantitative phenotyping of Caenorhabditis elegans. Phil. Trans. R. Soc. B 373: 20170375."
)
_SMOOTHED_FPS = 14
_OVERRIDES = {
    "polarity": "polarity",
    "worm_length_px": "worm length in pixels",
    "threshold": "threshold",
    "wells": "grid of wells",
}
_SIZE_LIMITS = {
    "min_length": "a length over",
    "max_length": "a length under",
    "min_width": "a midbody width over",
    "max_width": "a midbody width under",
    "min_distance": "a distance travelled over",
}


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """What was done to a study, beyond what the pages of its recordings say.

    Attributes
    ----------
    overrides
        For each recording, the values given in place of inferred ones.
    corrected
        In how many recordings a person corrected tracks.
    features, feature_set, eigenworms
        How many summaries there are, their set's name, and the origin of the basis if it is used.
    has_older_features
        Whether any are those of Yemini et al.
    size_limits, min_duration_s
        The filters on tracks. Each limit has its unit.
    """

    version: str
    overrides: Sequence[Mapping[str, Any]] = ()
    corrected: int = 0
    features: int = 0
    feature_set: str = "all"
    eigenworms: str = ""
    has_older_features: bool = False
    size_limits: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    min_duration_s: float | None = None


def study_methods(pages: Sequence[RecordingPage], procedure: Procedure) -> list[str]:
    """Return a paragraph on tracking and one on features; none without a recording."""
    if not pages:
        return []
    tracking = [
        f"Undula {procedure.version} was used to analyse {counted(len(pages), 'recording')}.",
        *_recordings(pages),
        *_tracking([page for page in pages if page.scene], procedure),
        *_yield(pages, procedure),
    ]
    features = _features(pages, procedure) if any(page.tracks for page in pages) else []
    return [" ".join(sentences) for sentences in (tracking, features) if sentences]


def one_list(references: Iterable[str]) -> list[str]:
    """Return each work once, in its fullest form, by first author and year."""
    works = {}
    for text in sorted(references, key=len):
        known = re.match(r"(\w+).*?\((\d{4})\)", text)
        works[known.groups() if known else (text, "")] = text
    return [works[key] for key in sorted(works)]


def _span(values: Iterable[float | None], unit: str, digits: int = 3) -> str:
    """Return the one value or the range of those that are known; nothing if none is."""
    if not (known := [float(value) for value in values if value]):
        return ""
    ends = dict.fromkeys(number(end(known), digits=digits) for end in (min, max))
    return f"{' to '.join(ends)} {unit}".strip()


def _which(count: int, pages: Sequence[RecordingPage]) -> str:
    return "" if count == len(pages) else f" for {counted(count, 'recording')}"


def _recordings(pages: Sequence[RecordingPage]) -> list[str]:
    rate, scale = (
        _span((page.calibration[name] for page in pages), unit, 4)
        for name, unit in (("fps", "frames/s"), ("um_per_px", "µm per pixel"))
    )
    lasting = _span((page.duration_s for page in pages), "s")
    known = {"duration": lasting, "frame rate": rate, "scale": scale}
    phrases = [f"the {name} was {text}" for name, text in known.items() if text]
    sentences = [f"T{_listed(phrases)[1:]}."] if phrases else []
    if count := sum(page.unit == "px" for page in pages if page.tracks):
        sentences.append(f"The scale was unknown{_which(count, pages)}, so lengths are in pixels.")
    if count := sum(page.duration_s is None for page in pages):
        sentences.append(f"There was no frame rate{_which(count, pages)}, and no timed feature.")
    if count := sum(bool(page.tracks) and not page.scene for page in pages):
        sentences.append(f"Tracks were read from existing files{_which(count, pages)}.")
    return sentences


def _tracking(pages: Sequence[RecordingPage], procedure: Procedure) -> list[str]:
    if not (scenes := [page.scene for page in pages if page.scene]):
        return []
    shades = {"darker" if scene["polarity"] == "dark" else "brighter" for scene in scenes}
    given = [
        f"the {words} ({', '.join(sorted(values))})"
        for name, words in _OVERRIDES.items()
        if (values := {str(own[name]) for own in procedure.overrides if name in own})
    ]
    return [
        "The tracker's settings were inferred from sampled frames of each recording"
        + (f", except where {_listed(given)} had been set." if given else "."),
        f"Worms were {' or '.join(sorted(shades))} than the background and "
        f"{_span((scene['worm_length_px'] for scene in scenes), 'px')} long. They were detected by "
        f"{', or by '.join(sorted({FOREGROUNDS[scene['foreground']] for scene in scenes}))}, at "
        f"{_span((100 * scene['threshold'] for scene in scenes), '%', 2).replace(' %', '%')} of "
        "a typical worm's signal.",
        "A classifier trained on simulated recordings told worms from debris by their appearance "
        "and movement.",
        f"Midlines of {POINTS} points were traced from tip to tip. For coiled or touching worms a "
        "model of each body was fitted to the image, and poor or ambiguous fits were left out.",
        "Heads were told from tails over each whole track, by taper, pallor, movement and the "
        "direction of the body wave.",
    ]


def _yield(pages: Sequence[RecordingPage], procedure: Procedure) -> list[str]:
    rows, midlines = sum(p.worm_frames for p in pages), sum(p.midlines for p in pages)
    sentences = []
    if count := procedure.corrected:
        sentences.append(f"Tracks were corrected by hand in {counted(count, 'recording')}.")
    if count := sum(not page.tracks for page in pages):
        sentences.append(f"No worm was found in {counted(count, 'recording')}.")
    if rows:
        sentences.append(
            f"There were {counted(sum(page.tracks for page in pages), 'track')} in all, with a "
            f"midline in {percent(midlines / rows)} of {counted(rows, 'worm-frame')}."
        )
    if shares := [100 * page.found_fraction for page in pages if page.found_fraction is not None]:
        sentences.append(
            "By an independent search of sampled frames, the tracks covered "
            f"{_span(shares, '%', 2).replace(' %', '%')} of the worms in view."
        )
    return sentences


def _features(pages: Sequence[RecordingPage], procedure: Procedure) -> list[str]:
    limits = [
        f"{_SIZE_LIMITS[name]} {size:g} {pretty_unit(unit)}"
        for name, (size, unit) in procedure.size_limits.items()
    ]
    if procedure.min_duration_s:
        limits.insert(0, f"a duration over {procedure.min_duration_s:g} s")
    named = "" if procedure.feature_set == "all" else f" (the set {procedure.feature_set})"
    in_wells = {bool(page.wells) for page in pages if page.tracks}
    replicate = " or ".join("well" if each else "recording" for each in sorted(in_wells))
    origin = re.sub("^the file", "read from the file", procedure.eigenworms)
    basis = f" Eigenworms were {origin.replace('built-in', 'the built-in ones')}." * bool(origin)
    older = (
        " Those named yemini_… follow Yemini et al. (2013, Nature Methods 10:877), and most use "
        "the midlines before smoothing."
    ) * procedure.has_older_features
    return [
        *_smoothing([page for page in pages if page.tracks]),
        *([f"Only tracks with {_listed(limits)} were kept."] if limits else []),
        f"The frames of all tracks of a {replicate} were pooled into "
        f"{counted(procedure.features, 'feature')}{named}. Those that Tierpsy Tracker also has "
        f"are based on its definitions (Javer et al. 2018).{older}{basis}",
    ]


def _smoothing(pages: Sequence[RecordingPage]) -> list[str]:
    rates = [page.calibration["fps"] or 0 for page in pages]
    filled = "Gaps of up to 0.25 s were filled. " * any(rates)
    timed = ""
    if max(rates) >= _SMOOTHED_FPS:
        timed = " and over about 0.25 s"
        timed += f" (from {_SMOOTHED_FPS} frames/s up)" * (min(rates) < _SMOOTHED_FPS)
    unless = ", unless their file had done so" * any(not page.scene for page in pages)
    return [f"{filled}Midlines were smoothed over five points along the body{timed}{unless}."]


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
