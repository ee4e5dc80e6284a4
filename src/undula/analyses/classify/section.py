"""The section of `classify`: how well the groups can be told apart, and by which features."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from undula.analyses.classify import figures
from undula.analyses.classify.outcome import Outcome, Selection, Transfer, confusion
from undula.model.wording import counted, some_of
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Block, Section, heading, paragraph, table
from undula.stats.classifiers.elimination import Elimination
from undula.stats.classifiers.validation import Score, Validation

_MOST_FEATURES = 32
_MOST_GROUPS = 500


def classification_section(
    outcome: Outcome, meanings: Mapping[str, str], notes: Sequence[str]
) -> Section:
    """Return the section, given what each feature means and what is known of the input."""
    blocks = [_scores(outcome), *_groups(outcome)]
    if outcome.selection:
        blocks += _selection(outcome, outcome.selection, meanings)
        if outcome.curves:
            blocks.append(figures.curves(outcome.selection.curve, outcome.curves))
    if outcome.omissions or outcome.transfer:
        blocks.append(heading("What the accuracy depends on"))
    if outcome.omissions:
        blocks.append(figures.omissions(outcome))
    if outcome.transfer:
        blocks.append(figures.transfer(outcome.transfer))
    return Section(
        name="classify",
        title=f"Classification by {outcome.by}",
        findings=_findings(outcome),
        doubts=_doubts(outcome),
        blocks=[*blocks, *(paragraph(text, quiet=True) for text in notes)],
        methods=_methods(outcome),
        references=[FEATURES_PAPER],
    )


def _with_interval(score: Score) -> str:
    return f"{score.accuracy:.0%} (95% interval {100 * score.low:.0f} to {score.high:.0%})"


def _findings(outcome: Outcome) -> list[str]:
    score, column = outcome.main.score(), outcome.held_column
    start = f"With each {column} held out, the" if outcome.is_held_out else "The"
    verdict = "" if score.beats_chance else " That is not clearly better than chance."
    findings = [
        f"{start} {outcome.by} was predicted correctly for {_with_interval(score)} of "
        f"{counted(score.rows, 'row')} in {score.classes:,} groups, by cross-validation. "
        f"Always naming the largest group would give {100 * min(score.chance, 0.99):.2g}%.{verdict}"
    ]
    if score.chance > 2 / score.classes or score.chance > 0.65:
        findings[0] += (
            f" With each group counting equally it is {score.balanced:.0%}, and chance "
            f"{100 / score.classes:.2g}%."
        )
    if outcome.is_held_out:
        findings.append(f"On random splits it is {_with_interval(outcome.random.score())}.")
    elif held := outcome.held_out:
        findings.append(f"With whole days held out it is {_with_interval(held.score())}.")
    if outcome.held_out and not (testable := outcome.held_out.testable).all():
        findings[-1] += (
            f" {_untestable(outcome.held_out, column)} On the other rows it is "
            f"{outcome.held_out.score(testable).accuracy:.0%} held out and "
            f"{outcome.random.score(testable).accuracy:.0%} on random splits."
        )
    if outcome.shuffled:
        findings.append(
            f"In {counted(len(outcome.shuffled), 'shuffle')} of the labels the mean was "
            f"{np.mean(outcome.shuffled):.0%} (p = {outcome.p:.2g})."
        )
    if score.classes > 2 and score.beats_chance:
        findings += _commonest_mistake(outcome.main)
    if (selection := outcome.selection) and len(selection.chosen):
        findings.append(_selection_finding(outcome.names, selection))
    if selection and outcome.curves:
        findings.append(_curves_finding(selection.curve, outcome.curves))
    if outcome.omissions:
        findings.append(_omission_finding(outcome))
    if outcome.transfer:
        findings.append(_transfer_finding(outcome.transfer))
    return findings


def _selection_finding(names: Sequence[str], selection: Selection) -> str:
    text = f"Logistic regression scores {selection.curve.mean[0]:.0%} with all the features"
    if selection.size < len(names):
        text += f", and {selection.accuracy:.0%} with {selection.size:,} of the {len(names):,}"
    last = ", ".join(names[place] for place in selection.chosen[:3])
    return f"{text}. The last to be eliminated: {last}."


def _curves_finding(own: Elimination, others: Mapping[str, Elimination]) -> str:
    def peak(curve: Elimination) -> str:
        size = int(curve.sizes[np.isclose(curve.mean, curve.mean.max())].min())
        return f"{curve.mean.max():.0%} with {size:,} of {counted(int(curve.sizes[0]), 'feature')}"

    listed = "; ".join(f"{name} at {peak(curve)}" for name, curve in others.items())
    return f"The curve of all the features peaks at {peak(own)}; {listed}."


def _untestable(validation: Validation, unit: str) -> str:
    groups = np.unique(validation.truth[~validation.testable]).tolist()
    return (
        f"That counts as wrong {counted(int((~validation.testable).sum()), 'row')} whose group "
        f"has no {unit} left to learn from ({some_of(groups)})."
    )


def _commonest_mistake(validation: Validation) -> list[str]:
    groups, counts = confusion(validation)
    sizes = counts.sum(axis=1)
    mixed = np.triu(counts + counts.T, 1)
    first, second = np.unravel_index(mixed.argmax(), mixed.shape)
    if mixed[first, second] < 2:
        return []
    return [
        f"{groups[first]} and {groups[second]} are mixed up most: {mixed[first, second]:,} of "
        f"their {sizes[first] + sizes[second]:,} rows were taken for the other."
    ]


def _omission_finding(outcome: Outcome) -> str:
    changes = {each.name: each.validation.gain_over(outcome.main) for each in outcome.omissions}
    # Many classes are tried, so the intervals are widened as by Bonferroni.
    wider = NormalDist().inv_cdf(1 - 0.025 / len(changes)) / 1.96
    losses = sorted(
        (gain, name)
        for name, (gain, _, high) in changes.items()
        if gain + wider * (high - gain) < 0
    )
    if not losses:
        return "No class of features is clearly needed: the others make up for each."
    listed = ", ".join(f"{name} ({-100 * gain:.0f} points)" for gain, name in losses)
    return f"Accuracy clearly falls without these classes of features: {listed}."


def _transfer_finding(transfer: Transfer) -> str:
    sizes = transfer.own.sizes
    place = int(np.abs(sizes - min(16, sizes[0] / 2)).argmin())
    return (
        f"A set of {counted(int(sizes[place]), 'feature')} chosen on {some_of(transfer.sources)} "
        f"scores {transfer.borrowed.mean[place]:.0%} on the other {len(transfer.tested):,} groups; "
        f"one chosen on those themselves, {transfer.own.mean[place]:.0%}."
    )


def _doubts(outcome: Outcome) -> list[str]:
    doubts, random, column = [], outcome.random, outcome.held_column
    if not random.testable.all() and not outcome.is_held_out:
        doubts.append(
            f"The accuracy is {random.score(random.testable).accuracy:.0%} on the rows that can be "
            f"tested, and {random.accuracy:.0%} on all. "
            + _untestable(random, outcome.unit or "replicate")
        )
    if held := outcome.held_out:
        fall = random.score(held.testable).accuracy - held.score(held.testable).accuracy
        if fall > 0.05 and held.gain_over(random, held.testable)[2] < 0:
            doubts.append(
                f"Accuracy is {100 * fall:.0f} points lower for an unseen {column}, so random "
                f"splits partly recognise the {column}. Expect the lower figure of new experiments."
            )
    if outcome.selection and not outcome.main.score().beats_chance:
        doubts.append("As the groups are not clearly told apart, the selection may be mere noise.")
    return doubts


def _scores(outcome: Outcome) -> Block:
    rows: list[list[str | float]] = [
        [split, scored, score.rows, *(100 * share for share in shares)]
        for split, scored, score in outcome.scores()
        for shares in [(score.accuracy, score.low, score.high, score.chance, score.balanced)]
    ]
    columns = ["Accuracy (%)", "From (%)", "To (%)", "Chance (%)", "Mean over groups (%)"]
    return table(["Split", "Rows scored", "Rows", *columns], rows)


def _groups(outcome: Outcome) -> list[Block]:
    groups, counts = confusion(outcome.main)
    sizes, right = counts.sum(axis=1), counts.diagonal() / counts.sum(axis=1)
    wrong = counts - np.diag(counts.diagonal())
    rows: list[list[str | float]] = [
        [str(groups[at]), int(sizes[at]), 100 * right[at],
         f"{groups[wrong[at].argmax()]} ({wrong[at].max()})" if wrong[at].any() else ""]
        for at in np.argsort(right, kind="stable")[:_MOST_GROUPS]
    ]  # fmt: skip
    matrix = figures.confusion_matrix(groups, counts, outcome.by)
    columns = [outcome.by, "Rows", "Correct (%)", "Most often taken for"]
    return [matrix, table(columns, rows, width=matrix["width"])]


def _selection(outcome: Outcome, selection: Selection, meanings: Mapping[str, str]) -> list[Block]:
    names = [outcome.names[place] for place in selection.chosen[:_MOST_FEATURES]]
    rows: list[list[str | float]] = [
        [rank, name, 100 * share, meanings.get(name, "")]
        for rank, (name, share) in enumerate(zip(names, selection.kept_share, strict=False), 1)
    ]
    columns = ["Rank", "Feature", "Chosen in repeats (%)", "Meaning"]
    columns = columns if any(map(meanings.get, names)) else columns[:-1]
    more = len(selection.chosen) - len(names)
    return [
        heading("Selected features"),
        figures.elimination(selection, outcome.main.score().chance),
        table(columns, [row[: len(columns)] for row in rows]),
        paragraph(
            (f"tables/selected_features.csv has {more:,} more. " if more else "")
            + "Features that measure much the same stand in for each other, so one that was seldom "
            "chosen, or is absent here, may still differ between the groups.",
            quiet=True,
        ),
    ]


def _methods(outcome: Outcome) -> str:
    if outcome.classifier == "logistic":
        scaled = "imputed with the mean and z-scored"
        model = "multinomial logistic regression with an L2 penalty"
    else:
        scaled = "imputed with the median, scaled by their interdecile range and squashed by tanh"
        model = "an average of linear and kernel shrinkage discriminants, weighted by inner folds"
    folds = len(np.unique(outcome.main.folds))
    kind = f"of whole values of {outcome.held_column}" if outcome.is_held_out else "stratified"
    text = (
        f"The {outcome.by} was predicted from {counted(len(outcome.names), 'feature')} by {model}, "
        f"in {folds} folds ({kind}; seed {outcome.seed}). Within each training set, features that "
        f"were constant or missing in over {100 * outcome.max_missing:g}% of rows were dropped, "
        f"and the rest {scaled}."
    )
    if outcome.unit:
        text += f" The rows of one {outcome.unit} were never on both sides of a split."
    text += " Intervals are Wilson's, widened for rows that are related."
    if outcome.selection:
        text += (
            " Features were eliminated recursively down the powers of two, by their effect on the "
            "training loss of a logistic regression (Javer et al. 2018), on "
            f"{counted(len(outcome.selection.curve.accuracy), 'training set')}, then on all rows."
        )
    return text
