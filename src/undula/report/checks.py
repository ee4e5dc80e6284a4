"""Reasons to doubt a study's results, in sentences for the report."""

from collections.abc import Callable
from dataclasses import dataclass

from undula.model.tracking import LOW_FOUND_FRACTION
from undula.report.page import RecordingPage

LOW_MIDLINE_SHARE = 0.5
MANY_TRACKS_PER_WORM = 5


@dataclass(frozen=True)
class Check:
    """Something to know about a recording. A doubt counts as a warning; a limit does not."""

    title: str
    advice: str
    applies: Callable[[RecordingPage], bool]
    is_doubt: bool = True


def _misses_worms(page: RecordingPage) -> bool:
    share = page.found_fraction
    return bool(page.tracks) and share is not None and share < LOW_FOUND_FRACTION


CHECKS = (
    Check(
        "No worms found",
        "The recording's section says at which step they were lost.",
        lambda page: not page.tracks,
    ),
    Check(
        "Worms missed",
        f"Under {LOW_FOUND_FRACTION:.0%} of the worms in view have a track, and the others may "
        "behave differently. The recording's section has pictures of some.",
        _misses_worms,
    ),
    Check(
        "Few midlines",
        f"Under {LOW_MIDLINE_SHARE:.0%} of worm-frames have a midline, so posture features "
        "describe only part of the behaviour.",
        lambda page: page.midlines < LOW_MIDLINE_SHARE * page.worm_frames,
    ),
    Check(
        "Broken tracks",
        f"There are more than {MANY_TRACKS_PER_WORM} tracks for each worm in view, so a track "
        "is not an animal.",
        lambda page: page.tracks > MANY_TRACKS_PER_WORM * max(page.worms, 1),
    ),
    Check(
        "Wells do not match",
        "The plate map names wells that the picture lacks, so labels may be on the wrong worms. "
        "A1 is the top left well in view. Check the names on the sample frames, or give --wells.",
        lambda page: bool(page.absent_wells),
    ),
    Check(
        "Posture only",
        "The picture follows the worm by an unknown amount. Speed, path and reversals are empty.",
        lambda page: not page.position_known,
        is_doubt=False,
    ),
    Check(
        "No frame rate",
        "Speed and other timed features are empty. Give --fps, or fps in the study sheet.",
        lambda page: bool(page.tracks) and page.frames > 1 and page.duration_s is None,
        is_doubt=False,
    ),
    Check(
        "No scale",
        "Lengths are in pixels, which compare only between recordings at one magnification. "
        "Give --um-per-px, or um_per_px in the study sheet.",
        lambda page: bool(page.tracks) and page.unit == "px",
        is_doubt=False,
    ),
)


def doubts_about(page: RecordingPage) -> list[Check]:
    """Return the checks that cast doubt on `page`."""
    return [check for check in CHECKS if check.is_doubt and check.applies(page)]
