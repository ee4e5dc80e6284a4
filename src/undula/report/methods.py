"""The Methods text on how the recordings were tracked and measured."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_MIN_SMOOTHED_FPS = 14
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
        For each recording, the settings that the user gave instead of the inferred ones.
    corrected
        The number of recordings whose tracks were corrected by hand.
    corrections
        How many edits of each kind those are.
    examples
        For each recording, the user's examples that it was tracked with: a key that identifies
        each, and whether it is a worm.
    features, feature_set, eigenworms
        The number of features, the name of their set, and the origin of the eigenworms if used.
    has_older_features
        Whether any feature is one of those of Yemini et al.
    size_limits, min_duration_s
        The filters on tracks. Each limit has its unit.
    regions
        The names of the regions that the user defined.
    """

    version: str
    overrides: Sequence[Mapping[str, Any]] = ()
    corrected: int = 0
    corrections: Mapping[str, int] = field(default_factory=dict)
    examples: Sequence[Mapping[str, bool]] = ()
    features: int = 0
    feature_set: str = "all"
    eigenworms: str = ""
    has_older_features: bool = False
    size_limits: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    min_duration_s: float | None = None
    regions: Sequence[str] = ()


def study_methods(pages: Sequence[RecordingPage], procedure: Procedure) -> list[str]:
    """Return a paragraph on tracking and one on features; none if there is no recording."""
    if not pages:
        return []
    tracking = [
        f"Undula {procedure.version} was used to analyse {counted(len(pages), 'recording')}.",
        *_recordings(pages),
        *_tracking(pages, procedure),
        *_examples(procedure),
        *_track_counts(pages, procedure),
        *_found_fraction(pages),
    ]
    with_tracks = [page for page in pages if page.tracks]
    if not with_tracks:
        return [" ".join(tracking)]
    features = [*_smoothing(with_tracks), *_features(with_tracks, procedure)]
    return [" ".join(tracking), " ".join(features)]


def unique_references(references: Iterable[str]) -> list[str]:
    """Return each work once, in its longest form, sorted by first author and year."""
    works = {}
    for text in sorted(references, key=len):
        author_year = re.match(r"(\w+).*?\((\d{4})\)", text)
        works[author_year.groups() if author_year else (text, "")] = text
    return [works[key] for key in sorted(works)]


def _range(values: Iterable[float | None], suffix: str, digits: int = 3) -> str:
    """Return the range of the known values, or their one value, or "" if none is known."""
    known = [float(value) for value in values if value is not None]
    if not known:
        return ""
    ends = dict.fromkeys(number(end, digits=digits) for end in (min(known), max(known)))
    return " to ".join(ends) + suffix


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _recordings(pages: Sequence[RecordingPage]) -> Iterator[str]:
    ranges = {
        "duration": _range([page.duration_s for page in pages], " s"),
        "frame rate": _range([page.calibration["fps"] for page in pages], " frames/s", 4),
        "scale": _range([page.calibration["um_per_px"] for page in pages], " µm per pixel", 4),
    }
    phrases = [f"the {name} was {text}" for name, text in ranges.items() if text]
    if phrases:
        yield f"The{_listed(phrases).removeprefix('the')}."
    counts = {
        "The scale was unknown{}, so lengths are in pixels.": sum(
            page.unit == "px" for page in pages if page.tracks
        ),
        "There was no frame rate{}, so no feature that depends on time was measured.": sum(
            page.duration_s is None for page in pages
        ),
        "Tracks were read from existing files{}.": sum(
            not page.scene for page in pages if page.tracks
        ),
    }
    for sentence, count in counts.items():
        if count == len(pages):
            yield sentence.format("")
        elif count:
            yield sentence.format(f" for {counted(count, 'recording')}")


def _tracking(pages: Sequence[RecordingPage], procedure: Procedure) -> Iterator[str]:
    scenes = [page.scene for page in pages if page.scene]
    if not scenes:
        return
    given = []
    for name, words in _OVERRIDES.items():
        values = {str(overrides[name]) for overrides in procedure.overrides if name in overrides}
        if values:
            given.append(f"the {words} ({', '.join(sorted(values))})")
    exceptions = f", except where {_listed(given)} had been set" if given else ""
    yield f"Segmentation settings were estimated from sampled frames of each recording{exceptions}."
    shades = {"darker" if scene["polarity"] == "dark" else "brighter" for scene in scenes}
    lengths = _range([scene["worm_length_px"] for scene in scenes], " px")
    yield f"Worms were {' or '.join(sorted(shades))} than the background and {lengths} long."
    methods = ", or by ".join(sorted({FOREGROUNDS[scene["foreground"]] for scene in scenes}))
    thresholds = _range([100 * scene["threshold"] for scene in scenes], "%", 2)
    yield f"They were detected by {methods}, with a threshold of {thresholds} of a worm's signal."
    yield f"Midlines of {POINTS} points were traced from tip to tip."
    frames = [page.frames for page in pages if page.scene]
    if max(frames) > 1:
        yield (
            "In video, worms were separated from debris by a classifier of appearance and "
            "movement, trained on simulated recordings. For coiled or touching worms a model of "
            "each body was fitted to the image, and poor or ambiguous fits were discarded. Head "
            "and tail were assigned over each whole track, from taper, brightness, movement and "
            "the direction of the body wave."
        )
    if min(frames) == 1:
        yield (
            "In single images, worms were separated from debris by their appearance, and further "
            "worms were detected by a neural network trained on simulated images. Head and tail "
            "were assigned from taper and brightness."
        )


def _examples(procedure: Procedure) -> Iterator[str]:
    examples = {key: is_worm for own in procedure.examples for key, is_worm in own.items()}
    for is_worm, kind, effect in (
        (True, "of missed worms", "objects of like size and contrast were tracked too"),
        (False, "of other objects", "tracks of like shape and movement were removed"),
    ):
        if count := sum(each == is_worm for each in examples.values()):
            recordings = sum(is_worm in own.values() for own in procedure.examples)
            yield (
                f"The tracker was given {counted(count, 'example')} {kind}, marked by hand, and "
                f"{effect} in {counted(recordings, 'recording')}."
            )


def _track_counts(pages: Sequence[RecordingPage], procedure: Procedure) -> Iterator[str]:
    if procedure.corrected:
        yield f"Tracks were corrected by hand in {counted(procedure.corrected, 'recording')}."
    if mends := procedure.corrections.get("mend"):
        yield (
            f"A midline was drawn by hand in {counted(mends, 'frame')}, and the body model was "
            "fitted from there to the frames around it, where the video was at hand."
        )
    if drops := procedure.corrections.get("drop"):
        yield f"Postures were dropped, and positions kept, in {counted(drops, 'interval')}."
    if areas := procedure.corrections.get("area"):
        yield f"Worms were left out while they were inside {counted(areas, 'area')} drawn by hand."
    empty = sum(not page.tracks for page in pages)
    if empty:
        yield f"No worm was found in {counted(empty, 'recording')}."
    rows = sum(page.worm_frames for page in pages)
    if rows:
        tracks, midlines = sum(page.tracks for page in pages), sum(page.midlines for page in pages)
        yield (
            f"This gave {counted(tracks, 'track')}, with a midline in {percent(midlines / rows)} "
            f"of {counted(rows, 'worm-frame')}."
        )


def _found_fraction(pages: Sequence[RecordingPage]) -> Iterator[str]:
    def percentages(group: Iterable[RecordingPage]) -> str:
        fractions = [page.found_fraction for page in group if page.found_fraction is not None]
        return _range([100 * fraction for fraction in fractions], "%", 2)

    in_video = percentages(page for page in pages if page.frames > 1)
    if in_video:
        yield (
            "From a second search of a few frames of each video with a neural network, the tracks "
            f"were estimated to cover {in_video} of the worms in view."
        )
    in_images = percentages(page for page in pages if page.frames == 1)
    if in_images:
        yield (
            f"In single images, an estimated {in_images} of the worms in view were measured. This "
            "estimate uses the same network that detected worms, so it omits those that it missed."
        )


def _smoothing(pages: Sequence[RecordingPage]) -> Iterator[str]:
    rates = [page.calibration["fps"] or 0 for page in pages]
    if any(rates):
        yield "Gaps of up to 0.25 s were filled."
    sentence = "Midlines were smoothed over five points along the body"
    if max(rates) >= _MIN_SMOOTHED_FPS:
        sentence += " and over about 0.25 s"
        if min(rates) < _MIN_SMOOTHED_FPS:
            sentence += f" (at {_MIN_SMOOTHED_FPS} frames/s or more)"
    if any(not page.scene for page in pages):
        sentence += ", unless they were imported already smoothed"
    yield f"{sentence}."


def _features(pages: Sequence[RecordingPage], procedure: Procedure) -> Iterator[str]:
    limits = [
        f"{_SIZE_LIMITS[name]} {size:g} {pretty_unit(unit)}"
        for name, (size, unit) in procedure.size_limits.items()
    ]
    if procedure.min_duration_s:
        limits.insert(0, f"a duration over {procedure.min_duration_s:g} s")
    if limits:
        yield f"Only tracks with {_listed(limits)} were kept."
    replicate = " or ".join(sorted({"well" if page.wells else "recording" for page in pages}))
    set_name = "" if procedure.feature_set == "all" else f" (the set {procedure.feature_set})"
    yield (
        f"The frames of all tracks of a {replicate} were pooled into "
        f"{counted(procedure.features, 'feature')}{set_name}. Those that Tierpsy Tracker also has "
        "are based on its definitions (Javer et al. 2018)."
    )
    if procedure.has_older_features:
        yield (
            "Those named yemini_… follow Yemini et al. (2013, Nature Methods 10:877), and most use "
            "the midlines before smoothing."
        )
    if procedure.regions:
        yield f"These regions were defined on the plates: {_listed(procedure.regions)}."
    if procedure.eigenworms == "built-in":
        yield "Undula's built-in eigenworms were used."
    elif procedure.eigenworms.startswith("the file"):
        yield f"Eigenworms were read from {procedure.eigenworms}."
    elif procedure.eigenworms:
        yield f"Eigenworms were {procedure.eigenworms}."
