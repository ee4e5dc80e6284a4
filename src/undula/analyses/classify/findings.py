"""The findings, warnings and methods of `classify`, in words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from undula.analyses.classify.fits import Fits, Selection, Transfer
from undula.model.amounts import in_order
from undula.model.wording import counted, some_of
from undula.stats.classifiers.elimination import Elimination
from undula.stats.classifiers.validation import Score, Validation


def findings_of(fits: Fits) -> list[str]:
    """Return the accuracy, and a sentence on each further result."""
    score, held_out = fits.main.score(), fits.held_out
    findings = [_accuracy(fits, score)]
    if held_out:
        if fits.data.options.hold_out:
            text = f"On random splits it is {_with_interval(fits.random.score())}."
        else:
            text = f"With whole days held out it is {_with_interval(held_out.score())}."
        if not held_out.testable.all():
            text += (
                f" {_untestable(held_out, fits.held_column)} On the other rows it is "
                f"{held_out.score(held_out.testable).accuracy:.0%} held out and "
                f"{fits.random.score(held_out.testable).accuracy:.0%} on random splits."
            )
        findings.append(text)
    if fits.shuffled:
        findings.append(
            f"In {counted(len(fits.shuffled), 'shuffle')} of the labels the mean accuracy was "
            f"{np.mean(fits.shuffled):.0%} (p = {fits.p:.2g})."
        )
    if score.classes > 2 and score.beats_chance:
        findings += _commonest_mistake(fits.confusion())
    if fits.selection and len(fits.selection.features):
        findings.append(_selection(fits.selection, len(fits.data.features)))
    if fits.selection and fits.curves:
        findings.append(_peaks(fits.selection.curve, fits.curves))
    if len(fits.omissions):
        findings.append(_needed_classes(fits.omissions))
    if fits.transfer:
        findings.append(_transfer(fits.transfer))
    return findings


def _with_interval(score: Score) -> str:
    return f"{score.accuracy:.0%} (95% interval {100 * score.low:.0f} to {score.high:.0%})"


def _accuracy(fits: Fits, score: Score) -> str:
    start = f"With each {fits.held_column} held out, the" if fits.data.options.hold_out else "The"
    text = (
        f"{start} {fits.data.by} was predicted correctly for {_with_interval(score)} of "
        f"{counted(score.rows, 'row')} in {score.classes:,} groups, by cross-validation. "
        f"Always naming the largest group would give {100 * min(score.chance, 0.99):.2g}%."
    )
    if not score.beats_chance:
        text += " That is not clearly better than chance."
    if score.chance > 2 / score.classes or score.chance > 0.65:
        text += (
            f" The groups differ in size; the balanced accuracy is {score.balanced:.0%}, where "
            f"chance is {100 / score.classes:.2g}%."
        )
    return text


def _untestable(validation: Validation, unit: str) -> str:
    groups = validation.truth[~validation.testable].tolist()
    return (
        f"That counts {counted(len(groups), 'row')} as wrong, whose group has no {unit} left for "
        f"training ({some_of(in_order(groups))})."
    )


def _commonest_mistake(confusion: pd.DataFrame) -> list[str]:
    groups, counts = confusion.index, confusion.to_numpy()
    mistakes = np.triu(counts + counts.T, 1)
    first, second = np.unravel_index(mistakes.argmax(), mistakes.shape)
    if mistakes[first, second] < 2:
        return []
    return [
        f"{groups[first]} and {groups[second]} are confused most: {mistakes[first, second]:,} of "
        f"their {counts[[first, second]].sum():,} rows were classified as the other."
    ]


def _selection(selection: Selection, total: int) -> str:
    text = f"Logistic regression scores {selection.curve.mean[0]:.0%} with all the features"
    if selection.size < total:
        text += f", and {selection.accuracy:.0%} with {selection.size:,} of the {total:,}"
    return f"{text}. The last to be eliminated: {', '.join(selection.features['feature'][:3])}."


def _peaks(of_all: Elimination, others: Mapping[str, Elimination]) -> str:
    def peak(curve: Elimination) -> str:
        size = int(curve.sizes[np.isclose(curve.mean, curve.mean.max())].min())
        return f"{curve.mean.max():.0%} with {size:,} of {counted(int(curve.sizes[0]), 'feature')}"

    peaks = "; ".join(f"{name} at {peak(curve)}" for name, curve in others.items())
    return f"The curve of all the features peaks at {peak(of_all)}; {peaks}."


def _needed_classes(omissions: pd.DataFrame) -> str:
    # Many classes are tried, so the intervals are widened by the Bonferroni correction.
    factor = ndtri(1 - 0.025 / len(omissions)) / 1.96
    margin = factor * (omissions["change_high"] - omissions["change"])
    needed = omissions[omissions["change"] + margin < 0].sort_values(["change", "without"])
    if needed.empty:
        return "No class of features is clearly needed: the others make up for each."
    losses = (f"{row.without} ({-100 * row.change:.0f} points)" for row in needed.itertuples())
    return f"Accuracy clearly falls without these classes of features: {', '.join(losses)}."


def _transfer(transfer: Transfer) -> str:
    sizes = transfer.own.sizes
    index = int(np.abs(sizes - min(16, sizes[0] / 2)).argmin())
    return (
        f"A set of {counted(int(sizes[index]), 'feature')} selected on {some_of(transfer.sources)} "
        f"scores {transfer.borrowed.mean[index]:.0%} on the other {len(transfer.tested):,} groups. "
        f"A set selected on those groups themselves scores {transfer.own.mean[index]:.0%}."
    )


def warnings_of(fits: Fits) -> list[str]:
    """Return reasons not to trust the accuracy or the selection."""
    warnings, random, held_out, column = [], fits.random, fits.held_out, fits.held_column
    if not random.testable.all() and not fits.data.options.hold_out:
        warnings.append(
            f"The accuracy is {random.score(random.testable).accuracy:.0%} on the rows that can be "
            f"tested, and {random.accuracy:.0%} on all. "
            + _untestable(random, fits.data.unit_name or "replicate")
        )
    if held_out:
        gain, _, highest_gain = held_out.gain_over(random, held_out.testable)
        if gain < -0.05 and highest_gain < 0:
            warnings.append(
                f"Accuracy is {-100 * gain:.0f} points lower for an unseen {column}, so random "
                f"splits partly recognise the {column}. Expect the lower figure in new experiments."
            )
    if fits.selection and not fits.main.score().beats_chance:
        warnings.append("The groups are not clearly told apart, so the selection may be noise.")
    return warnings


def methods_of(fits: Fits) -> str:
    """Return a paragraph for a paper."""
    data, options = fits.data, fits.data.options
    if options.classifier == "logistic":
        scaling = "imputed with the mean and z-scored"
        model = "multinomial logistic regression with an L2 penalty"
    else:
        scaling = "imputed with the median, scaled by their interdecile range and bounded by tanh"
        model = "an average of linear and kernel shrinkage discriminants, weighted by inner folds"
    folds = f"holding out whole values of {fits.held_column}" if options.hold_out else "stratified"
    text = (
        f"The {data.by} was predicted from {counted(len(data.features), 'feature')} by {model}. "
        f"Accuracy was estimated by {len(np.unique(fits.main.folds))}-fold cross-validation "
        f"({folds}; seed {options.seed}). Within each training set, features that were constant or "
        f"missing in over {100 * data.max_missing:g}% of rows were dropped, and the rest {scaling}."
    )
    if data.unit_name:
        text += f" All rows of one {data.unit_name} were kept in the same fold."
    text += " Confidence intervals are Wilson's, widened for rows that are related."
    if fits.selection:
        text += (
            " Features were selected by recursive elimination in powers of two, ranked by their "
            "effect on the training loss of a logistic regression (Javer et al. 2018), on "
            f"{counted(len(fits.selection.curve.accuracy), 'training set')}, then on all rows."
        )
    return text
