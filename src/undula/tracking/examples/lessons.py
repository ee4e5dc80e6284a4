"""Apply a user's examples to the tracking of one recording.

The tracker's own search keeps its settings, so that it finds the same worms as before. Each kind
of worm gets a further search, whose tracks are added. Then the unwanted tracks are removed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from undula.model.errors import UndulaError
from undula.model.examples import Example
from undula.model.frames import Frames
from undula.model.track import Track
from undula.model.tracking import StepCount
from undula.tracking.classification import Classifier
from undula.tracking.detection.calibration import SAMPLES, Setup
from undula.tracking.detection.size_search import Samples
from undula.tracking.examples.describing import describe_worm
from undula.tracking.examples.kinds import accepting, kinds_of
from undula.tracking.examples.merging import merged
from undula.tracking.examples.rejecting import are_rejected, describe_track, track_at


class Lessons:
    """The examples for one recording. Those without an appearance are described from its frames.

    Attributes
    ----------
    notes
        A sentence for each example that did not have its effect.
    """

    def __init__(self, frames: Frames, examples: Sequence[Example]) -> None:
        self._frames, self.notes = frames, list[str]()
        images = self._images_of([each for each in examples if not each.appearance])
        self._examples = [
            self._described_worm(each, images[each.frame])
            if each.is_worm and not each.appearance
            else each
            for each in examples
        ]

    @cached_property
    def _samples(self) -> Samples:
        return Samples(self._frames.sample(SAMPLES))

    def _images_of(self, examples: Sequence[Example]) -> dict[int | None, np.ndarray]:
        wanted, images = {each.frame for each in examples}, dict[int | None, np.ndarray]()
        for frame in islice(self._frames, max([-1, *(each or 0 for each in wanted)]) + 1):
            if frame.index in wanted:
                images[frame.index] = frame.image.copy()
        for index in wanted - images.keys():
            raise UndulaError(f"An example is in frame {index}, which is not in the recording.")
        return images

    def _described_worm(self, example: Example, image: np.ndarray) -> Example:
        sighting = describe_worm(image, (example.x_px, example.y_px), self._samples)
        if sighting is None:
            self._note(example, "was not used: nothing like a worm stands out there")
            return example
        x_px, y_px = sighting.position
        return replace(example, x_px=x_px, y_px=y_px, appearance=sighting.appearance)

    def _described_other(self, example: Example, tracks: list[Track]) -> Example:
        index = track_at(tracks, example)
        if index is None:
            self._note(example, "was not used: nothing is tracked there")
            return example
        return replace(example, appearance=describe_track(tracks[index]))

    def _note(self, example: Example, remark: str) -> None:
        place = f"({example.x_px:.0f}, {example.y_px:.0f}) in frame {example.frame}"
        self.notes.append(f"The example at {place} {remark}.")

    def searches(self, usual: Setup, classifier: Classifier) -> list[tuple[Setup, Classifier]]:
        """Return the settings and the classifier of the usual search, and of one for each kind."""
        kinds = kinds_of(self._examples)
        further = [(kind.setup(self._samples), kind.classifier(classifier)) for kind in kinds]
        return [(usual, accepting(self._examples, classifier)), *further]

    def combined(
        self, found: Sequence[list[Track]], steps: list[StepCount]
    ) -> tuple[list[Track], list[StepCount]]:
        """Return the wanted tracks of all searches, and one search's `steps` continued to them."""
        tracks = reduce(merged, found)
        examples = [
            each if each.is_worm or each.appearance else self._described_other(each, tracks)
            for each in self._examples
        ]
        is_rejected = are_rejected(tracks, examples)
        seen = np.array([np.isfinite(track.centroid[:, 0]).sum() for track in tracks], int)
        kept, lost = int(seen[~is_rejected].sum()), int(seen[is_rejected].sum())
        tracks = [track for track, is_out in zip(tracks, is_rejected, strict=True) if not is_out]
        for each in examples:
            is_used = each.is_worm and each.appearance and each.frame is not None
            if is_used and track_at(tracks, each) is None:
                self._note(each, "has no track itself, as can happen where worms touch")
        midlines = sum(int(track.has_midline.sum()) for track in tracks)
        return tracks, [
            *steps[:-1],
            StepCount("Worms, with the examples", kept, lost, "like an example of no worm"),
            replace(steps[-1], kept=midlines, lost=kept - midlines),
        ]
