"""Group the examples of worms into kinds, each with its own detector settings and classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from undula.model.examples import Appearance, Example
from undula.posture.angles import as_complex
from undula.tracking.classification import Classifier, Evidence
from undula.tracking.detection.background import Pyramid, exposure_of
from undula.tracking.detection.calibration import Setup, find_static_background
from undula.tracking.detection.classifier import (
    Measures,
    appearance,
    appearance_names,
    in_context,
    log_odds,
    standardised,
)
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.lettering import find_lettering
from undula.tracking.detection.params import DetectionParams, network_reduction
from undula.tracking.detection.segmentation import StaticBackground
from undula.tracking.detection.size_search import Samples
from undula.tracking.linking import LinkedBlobs

# Examples are of one kind if their widths and their contrasts differ by less than these factors.
_WIDTH_FACTOR, _CONTRAST_FACTOR = 1.7, 2.5
# The measures that are compared with an example's. None of them depends much on the posture.
_COMPARED = (
    *("length", "width", "area", "thickness", "contrast", "slenderness", "covered", "bulge"),
    *("waist", "light_end", "heavy_end", "mottling", "roughness", "beyond"),
)
# The log odds that an example adds to an identical object, and the difference in appearance, in
# standard deviations, over which that fades.
_EXAMPLE_ODDS, _EXAMPLE_REACH = 10.0, 0.6
# A method that redraws the worms makes all objects look alike, so likeness says less.
_EXAMPLE_ODDS_IF_REDRAWN = 2.0
# Objects lose log odds once their area differs from the kind's by more than this factor.
_AREA_FACTOR, _LOSS_PER_LOG_AREA = 2.5, 8.0
# An object has moved if it has left its place by this fraction of its length.
_LEFT = 0.05
_CERTAIN_ODDS = 1000.0


@dataclass(frozen=True)
class WormKind:
    """Examples that one setting of the detector suits. All have their appearance."""

    examples: Sequence[Example]

    @property
    def _appearances(self) -> list[Appearance]:
        return [each.appearance for each in self.examples if each.appearance]

    def _usual(self, name: str) -> float:
        return float(np.median([getattr(each, name) for each in self._appearances]))

    @property
    def _has_moved(self) -> bool:
        return all(each.has_moved for each in self._appearances)

    def setup(self, samples: Samples, *, keeps_resting_worms: bool = True) -> Setup:
        """Return the detector's settings for this kind, in the recording of the `samples`.

        Finding the resting worms takes the network. Without that, they may count as background.
        """
        params, first = self._params(samples), self._appearances[0]
        reduction = params.reduction or network_reduction(params.width, samples.pixels)
        static = StaticBackground(usual=samples.usual(reduction), reduction=reduction)
        if first.background_changes and samples.are_fixed:
            images = [each.at(params.fine) for each in samples.pyramids]
            static = replace(static, sample_images=images)
        elif self._has_moved or params.foreground == "change":
            searched = samples.spread(reduction, 0, least=2) if keeps_resting_worms else []
            resting = [samples.network_worms(index, reduction) for index in searched]
            resting = [worms.only(worms.moved < 0.5) for worms in resting]
            static = find_static_background(samples, resting, params, reduction)
        return Setup(params, 0, static)

    def _params(self, samples: Samples) -> DetectionParams:
        first = self._appearances[0]
        exposure = max(*(exposure_of(each.at(1)) for each in samples.pyramids), 1.0)
        # The mean of a dark field or a masked frame says little about the lamp.
        is_lit = first.light > 0.5 * abs(first.body_level - first.light) and not first.blanked
        gain = exposure / self._usual("exposure") if is_lit else 1.0
        params = DetectionParams(
            polarity=first.polarity,
            foreground=first.foreground,
            light=gain * self._usual("light"),
            body_level=gain * self._usual("body_level"),
            exposure=exposure,
            length=self._usual("length_px"),
            width=self._usual("width_px"),
            blanked=first.blanked,
            reduction=first.reduction,
            lettering=find_lettering(samples.pyramids[0].at(1)),
        )
        gain = 1.0 if params.redraws_worms else gain
        floor = np.median([each.threshold * each.contrast for each in self._appearances])
        features = tuple(np.median(values) for values in self._measures().values())
        return replace(
            params,
            contrast=gain * self._usual("contrast"),
            floor=gain * float(floor),
            noise=gain * self._usual("noise"),
            features=tuple(map(float, features)),
        )

    def _measures(self) -> Measures:
        """Return the examples' measures, relative to the kind's size and contrast."""
        appearances = self._appearances
        length, width, contrast = (
            np.log([getattr(each, name) / self._usual(name) for each in appearances])
            for name in ("length_px", "width_px", "contrast")
        )
        shifts = {"length": length, "width": width, "thickness": width, "contrast": contrast}
        shifts["area"] = length + width
        return {
            name: np.array([each.measures.get(name, np.nan) for each in appearances])
            + shifts.get(name, 0)
            for name in appearance_names()
        }

    def added_odds(self, measures: Measures) -> np.ndarray:
        """Return what the examples add to the log odds of objects with these measures."""
        own, examples = (
            standardised({name: each[name] for name in _COMPARED})
            for each in (measures, self._measures())
        )
        squares = ((own[:, None] - examples) ** 2).mean(axis=2).min(axis=1)
        most = _EXAMPLE_ODDS_IF_REDRAWN if measures["drawn"].any() else _EXAMPLE_ODDS
        odds = most * np.exp(-squares / (2 * _EXAMPLE_REACH**2))
        if self._has_moved and "leaving" in measures:
            odds *= measures["leaving"] > np.log(_LEFT)
        odds *= measures.get("traced", 1.0) > 0  # Without a midline, there is little to compare.
        excess = np.maximum(abs(measures["area"]) - np.log(_AREA_FACTOR), 0)
        return odds - _LOSS_PER_LOG_AREA * excess

    def classifier(self, usual: Classifier) -> Classifier:
        """Return a classifier that accepts the examples, and favours objects like them."""

        def classify(evidence: Evidence) -> np.ndarray:
            odds = usual(evidence) + self.added_odds(evidence.measures)
            if evidence.posed is not None and evidence.linked.params.has_midlines:
                # The lower threshold of this search leaves many specks that no body fits.
                odds = np.where(evidence.measures["posed"] > 0, odds, -_CERTAIN_ODDS)
            return odds

        return accepting(self.examples, classify)

    def midlines_in(self, image: np.ndarray, samples: Samples) -> np.ndarray:
        """Return (n, 49, 2) the worms of this kind in one frame, by their appearance alone."""
        setup = self.setup(samples, keeps_resting_worms=False)
        assert setup.params is not None
        blobs = Detector(setup.params, setup.static).detect(Pyramid(image)).blobs
        blobs = blobs[np.isfinite(blobs["trace"]).all(axis=(1, 2))]
        measures = in_context(appearance(blobs, setup.params), setup.params)
        return blobs["trace"][log_odds(measures) + self.added_odds(measures) / 2 > 1, :, :2]


def accepting(examples: Sequence[Example], usual: Classifier) -> Classifier:
    """Return a classifier that accepts the worms that were pointed at, and is otherwise `usual`."""

    def classify(evidence: Evidence) -> np.ndarray:
        blobs = [_blob_at(each, evidence.linked) for each in examples if each.is_worm]
        is_example = [np.isin(blobs, run).any() for run in evidence.runs]
        return np.where(is_example, _CERTAIN_ODDS, usual(evidence))

    return classify


def _blob_at(example: Example, linked: LinkedBlobs) -> int:
    """Return the blob that an example points at, if it has the worm's size; or else -1."""
    if example.frame is None or example.appearance is None:
        return -1
    records, position = linked.blobs, complex(example.x_px, example.y_px)
    blobs = np.arange(*np.searchsorted(records["frame"], [example.frame, example.frame + 1]))
    area = 0.8 * example.appearance.length_px * example.appearance.width_px
    blobs = blobs[abs(np.log(records["area"][blobs] / area)) < np.log(_AREA_FACTOR)]
    points = np.hstack([records["trace"][blobs][..., :2], records["centre"][blobs, None]])
    gaps = np.fmin.reduce(abs(as_complex(points) - position), axis=1)
    return int(blobs[gaps.argmin()]) if gaps.min(initial=np.inf) < linked.params.width + 2 else -1


def kinds_of(examples: Iterable[Example]) -> list[WormKind]:
    """Group the examples of worms that have their appearance. Each kind costs one more search."""
    groups: list[tuple[Appearance, list[Example]]] = []
    for example in examples:
        if example.is_worm and (own := example.appearance):
            group = next((group for first, group in groups if _are_alike(first, own)), None)
            if group is None:
                groups.append((own, [example]))
            else:
                group.append(example)
    return [WormKind(group) for _, group in groups]


def _are_alike(one: Appearance, other: Appearance) -> bool:
    same = ("polarity", "foreground", "background_changes", "blanked")
    return (
        all(getattr(one, name) == getattr(other, name) for name in same)
        and abs(np.log(one.width_px / other.width_px)) < np.log(_WIDTH_FACTOR)
        and abs(np.log(one.contrast / other.contrast)) < np.log(_CONTRAST_FACTOR)
    )
