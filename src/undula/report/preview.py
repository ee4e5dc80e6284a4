"""The preview page: what was estimated and found in a few clips of each recording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from undula.model.recording import ORIGINS
from undula.model.tracking import FOREGROUNDS
from undula.model.wording import counted, some_of
from undula.report.markup import data, document, encoded, quiet, script, tag
from undula.report.page import CHECKS, INCOMPLETE, POSTURE_ONLY, RecordingPage
from undula.report.quantities import duration, number, percent, rough_size, rough_time
from undula.report.recording_section import missed_worms

PREVIEW_TITLE = "Undula preview"


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordingPreview:
    """What was found in a few short clips of one recording.

    Attributes
    ----------
    page
        The clips together, with one sample frame of each. Its `scene` is what was inferred.
    expected_frames
        The length of the whole recording, if the file states it.
    in_view
        The median number of worms in each clip.
    given
        The names of the settings that the user gave.
    cpu_s, disk_bytes
        The estimated cost of a full run on one core; None if the length is unknown.
    """

    page: RecordingPage
    expected_frames: int | None
    in_view: list[int]
    given: list[str]
    has_lawn: bool
    warnings: list[str]
    cpu_s: float | None
    disk_bytes: int | None

    def __repr__(self) -> str:
        return f"<RecordingPreview of {self.page.id}: {counted(self.page.worms, 'worm')}>"

    def facts(self) -> list[tuple[str, str]]:
        """Return what was inferred and found, as pairs of a name and a phrase."""
        page, total, fps = self.page, self.expected_frames, self.page.calibration["fps"]
        size = " × ".join(map(str, page.frame_size or ()))
        length = f", {duration(total / fps)}" if total and fps else ""
        frames = f"{number(total) if total else 'an unknown number'} of {size} px{length}"
        facts = [
            ("Frames", f"not all of the stated {frames}" if total and page.damage else frames),
            ("Rate", self._calibrated("fps", "frames/s")),
            ("Scale", self._calibrated("um_per_px", "µm per pixel")),
            *self._scene(),
            ("Wells", self._note_if_given("wells", self._wells())),
            ("Lawn", "found" if self.has_lawn else "none"),
            ("In view", self._in_view()),
        ]
        if page.tracks:
            seen = f"{percent(page.midline_fraction)} of worm-frames, in {page.frames:,} frames"
            facts.append(("Midlines", seen))
        if page.found_fraction is not None:
            facts.append(("Found", f"about {percent(page.found_fraction)} of the worms in view"))
        if self.cpu_s and self.disk_bytes:
            time, size = rough_time(self.cpu_s), rough_size(self.disk_bytes)
            facts.append(("Full run", f"about {time} on one core, and {size} of disk"))
        return facts

    def all_warnings(self) -> list[str]:
        """Return everything that the user should check before a run."""
        warnings = [*self.warnings, *self.page.notes]
        if not self.page.tracks:  # the notes say why
            return warnings
        fewest, most = min(self.in_view), max(self.in_view)
        if most > 2 * fewest + 1 or fewest == 0 < most:
            warnings.append("The number of worms varies widely over time. Check the frames.")
        for check in CHECKS:
            # Damage, and why there are no positions, have already been named.
            if check not in (INCOMPLETE, POSTURE_ONLY) and check.applies(self.page):
                warnings.append(f"{check.title}. {check.advice}")
        return warnings

    def _calibrated(self, name: str, unit: str) -> str:
        value, origin = (self.page.calibration[key] for key in (name, f"{name}_origin"))
        return f"{number(value, unit, 5)}, {ORIGINS[origin]}" if value else "unknown"

    def _note_if_given(self, override: str, text: str) -> str:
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
        scene = self.page.scene
        if not scene:
            return []
        shade = "darker" if scene["polarity"] == "dark" else "brighter"
        length, scale = scene["worm_length_px"], self.page.calibration["um_per_px"]
        size = number(length, "px") + (f" or {number(length * scale, 'um')}" if scale else "")
        size = self._note_if_given("worm_length_px", f"{size} long")
        threshold = f"{scene['threshold']:.2f} of a worm's contrast"
        return [
            ("Polarity", self._note_if_given("polarity", f"worms are {shade} than the background")),
            ("Worm size", f"{size}, {number(scene['worm_width_px'], 'px')} wide"),
            ("Seen by", FOREGROUNDS[scene["foreground"]]),
            ("Threshold", self._note_if_given("threshold", threshold)),
            ("Camera", "moves" if scene["camera_moves"] else "is still"),
        ]


def join_pages(pages: Sequence[RecordingPage], indices: Sequence[list[int]]) -> RecordingPage:
    """Return one page for several clips, whose frames have these indices in the recording."""
    frames = []
    for page, clip_indices in zip(pages, indices, strict=True):
        samples = page.figures["frames"]
        if len(pages) > 1:
            samples = samples[len(samples) // 2 :][:1]  # only the middle one
        frames += [frame | {"frame": clip_indices[frame["frame"]]} for frame in samples]
    fullest = max(pages, key=lambda page: (bool(page.wells), page.worm_frames))
    fractions = [page.found_fraction for page in pages if page.found_fraction is not None]
    missed = max((page.figures["missed"] for page in pages), key=len)
    return replace(
        fullest,
        found_fraction=fmean(fractions) if fractions else None,
        frames=sum(page.frames for page in pages),
        worm_frames=sum(page.worm_frames for page in pages),
        midlines=sum(page.midlines for page in pages),
        figures={"frames": frames, "regions": fullest.figures["regions"], "missed": missed},
    )


def render_preview(
    previews: Iterable[RecordingPreview], notes: Sequence[str], errors: Sequence[str]
) -> str:
    """Return the preview page as one HTML document."""
    main = tag(
        "main",
        quiet(
            "A run will use these settings. It follows each worm for longer, so it may keep or "
            "drop a few more worms, or assign a head differently. Click a frame to enlarge it."
        ),
        [tag("p", note) for note in notes],
        [tag("p.alarm", error) for error in errors],
        map(_section, previews),
    )
    return document(PREVIEW_TITLE, encoded(main, script("frames.js", "preview.js"))).decode()


def _section(preview: RecordingPreview) -> str:
    facts = [tag("div", tag("dt", name), tag("dd", text)) for name, text in preview.facts()]
    figures = dict(preview.page.figures)
    missed = figures.pop("missed")
    return tag(
        "section.preview",
        tag("h2", preview.page.id, " ", tag("span.quiet", preview.page.source)),
        tag("dl.card.inferred", facts),
        [tag("p.notice", text) for text in preview.all_warnings()],
        tag("div", data_figure="frames"),
        data(figures),
        missed_worms(missed),
    )
