"""What the preview says of a recording."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from undula.model.recording import ORIGINS
from undula.model.tracking import FOREGROUNDS
from undula.model.wording import counted, some_of
from undula.report.checks import CHECKS
from undula.report.page import RecordingPage
from undula.report.quantities import duration, number, percent, rough_size, rough_time


@dataclass(frozen=True, kw_only=True, repr=False)
class Glimpse:
    """What was found in a few stretches of one recording.

    Attributes
    ----------
    page
        The stretches together, with one sample frame of each. Its `scene` is what was inferred.
    expected_frames
        The length of the whole, if the file states it.
    in_view
        The usual number of worms in each stretch.
    given
        The names of the overrides in force.
    cpu_s, disk_bytes
        What running the whole should take, on one core; None without its length.
    """

    page: RecordingPage
    expected_frames: int | None
    in_view: list[int]
    given: list[str]
    has_lawn: bool
    doubts: list[str]
    cpu_s: float | None
    disk_bytes: int | None

    def __repr__(self) -> str:
        return f"<Glimpse of {self.page.id}: {counted(self.page.worms, 'worm')}>"

    def facts(self) -> list[tuple[str, str]]:
        """Return what was inferred and found, as names and phrases."""
        page, total, fps = self.page, self.expected_frames, self.page.calibration["fps"]
        size = " × ".join(map(str, page.frame_size or ()))
        lasting = f", {duration(total / fps)}" if total and fps else ""
        facts = [
            ("Frames", f"{number(total) if total else 'an unknown number'} of {size} px{lasting}"),
            ("Rate", self._calibrated("fps", "frames/s")),
            ("Scale", self._calibrated("um_per_px", "µm per pixel")),
            *self._scene(),
            ("Wells", self._marked("wells", self._wells())),
            ("Lawn", "found" if self.has_lawn else "none"),
            ("In view", self._in_view()),
        ]
        if page.tracks:
            seen = f"{percent(page.midline_share)} of worm-frames, in {page.frames:,} frames"
            facts.append(("Midlines", seen))
        if page.found_fraction is not None:
            facts.append(("Found", f"about {percent(page.found_fraction)} of the worms in view"))
        if self.cpu_s and self.disk_bytes:
            time, size = rough_time(self.cpu_s), rough_size(self.disk_bytes)
            facts.append(("Full run", f"about {time} on one core, and {size} of disk"))
        return facts

    def all_doubts(self) -> list[str]:
        """Return every reason to look again before a run."""
        page = self.page
        doubts = [*self.doubts, *page.notes]
        if page.tracks and max(self.in_view) > 2 * min(self.in_view) + 1 - (0 in self.in_view):
            doubts.append("The number of worms changes much over the recording. Check the frames.")
        # The notes already say why there are no worms, or no positions.
        checks = (check for check in CHECKS if page.tracks and check.applies(page))
        return doubts + [f"{c.title}. {c.advice}" for c in checks if c.title != "Posture only"]

    def _calibrated(self, name: str, unit: str) -> str:
        value, origin = (self.page.calibration[key] for key in (name, f"{name}_origin"))
        return f"{number(value, unit, 5)}, {ORIGINS[origin]}" if value else "unknown"

    def _marked(self, override: str, text: str) -> str:
        return f"{text} (given)" if override in self.given else text

    def _wells(self) -> str:
        names = [name for name in self.page.wells if name]
        return f"{len(names)}: {some_of(names)}" if names else "none"

    def _in_view(self) -> str:
        if len(self.in_view) < 3:
            return counted(self.page.worms, "worm")
        start, middle, end = self.in_view
        return (
            f"{counted(start, 'worm')} at the start, {middle:,} in the middle, {end:,} at the end"
        )

    def _scene(self) -> list[tuple[str, str]]:
        if not (scene := self.page.scene):
            return []
        shade = "darker" if scene["polarity"] == "dark" else "brighter"
        length, scale = scene["worm_length_px"], self.page.calibration["um_per_px"]
        long = number(length, "px") + (f" or {number(length * scale, 'um')}" if scale else "")
        long = self._marked("worm_length_px", f"{long} long")
        threshold = f"{scene['threshold']:.2f} of a worm's contrast"
        return [
            ("Polarity", self._marked("polarity", f"worms are {shade} than the background")),
            ("Worm size", f"{long}, {number(scene['worm_width_px'], 'px')} wide"),
            ("Seen by", FOREGROUNDS[scene["foreground"]]),
            ("Threshold", self._marked("threshold", threshold)),
            ("Camera", "moves" if scene["camera_moves"] else "is still"),
        ]


def joined_pages(pages: Sequence[RecordingPage], indices: Sequence[list[int]]) -> RecordingPage:
    """Return one page for stretches whose frames have these places in the whole recording."""
    frames = []
    for page, own in zip(pages, indices, strict=True):
        shown = page.figures["frames"]
        shown = shown if len(pages) == 1 else shown[len(shown) // 2 :][:1]
        frames += [frame | {"frame": own[frame["frame"]]} for frame in shown]
    fullest = max(pages, key=lambda page: (bool(page.wells), page.worm_frames))
    sums = Counter[str]()
    for page in pages:
        sums.update({name: getattr(page, name) for name in ("frames", "worm_frames", "midlines")})
    shares = [page.found_fraction for page in pages if page.found_fraction is not None]
    missed = max((page.figures["missed"] for page in pages), key=len)
    return replace(
        fullest,
        found_fraction=fmean(shares) if shares else None,
        frames=sums["frames"],
        worm_frames=sums["worm_frames"],
        midlines=sums["midlines"],
        figures={"frames": frames, "regions": fullest.figures["regions"], "missed": missed},
    )
