"""Compare each group with its control."""

from dataclasses import replace

from undula.analyses.base import analysis
from undula.analyses.compare.differences import compare_profiles, find_differences
from undula.analyses.compare.figures import Replicates
from undula.analyses.compare.findings import Summary
from undula.analyses.compare.interaction_section import InteractionSummary
from undula.analyses.compare.interactions import find_interactions
from undula.analyses.compare.options import CompareOptions
from undula.analyses.compare.plan import plan_comparisons
from undula.analyses.compare.result import Comparison, tables_of
from undula.analyses.compare.section import REFERENCES, comparison_blocks
from undula.features.plain_names import by_prominence
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError
from undula.model.figures import group_colours
from undula.model.profiles import replicate_names
from undula.report.sections import Block, Section, lead, reading_blocks
from undula.stats.contrasts import spoken
from undula.study.profiles.chosen_features import discarded_by_selection, in_set
from undula.study.profiles.source import Source, open_source
from undula.study.progress import Progress, Silent

_ORDER = 10
_MAX_TESTS = 50_000_000


@analysis(CompareOptions, order=_ORDER)
def compare(source: Source, options: CompareOptions) -> Comparison:
    """Test how each group differs from the control, and write the tables and the report.

    Returns
    -------
    Comparison
        With ``tests``, a row per group and feature; ``hits``, a row per group; ``trends``; and,
        if the study has both strains and treatments, ``interactions``.

    Examples
    --------
    >>> table = pd.DataFrame({"strain": ["N2"] * 4 + ["dpy-5"] * 4})
    >>> table["length"] = [1010.5, 990.2, 1022.0, 985.1, 702.3, 688.9, 715.4, 699.0]
    >>> result = undula.compare(table, by="strain", control="N2")
    >>> result.tests.query("q < 0.05")[["group", "feature"]]
       group feature
    0  dpy-5  length
    """
    return compare_groups(source, options)


def compare_features(folder: ResultsFolder, progress: Progress, *, jobs: int | None) -> Comparison:
    """Compare the features that a run has just written, with the default options."""
    options = CompareOptions(folder.path, jobs=jobs)
    # How Undula's own table was read needs no comment, but its warnings do.
    source = open_source(folder.path, tables="features", refresh=False, progress=Silent())
    source.progress = progress
    for text in source.warnings:
        progress.warn(text)
    result = compare_groups(source, options)
    result.finish("compare", _ORDER, source, options)
    return result


def compare_groups(source: Source, options: CompareOptions, *, prefix: str = "") -> Comparison:
    """Compare the groups of an opened source. The caller stores the tables, under a `prefix`."""
    plan = plan_comparisons(source, options)
    control = plan.control
    if len(plan.contrasts) * len(plan.features) > _MAX_TESTS:
        cause = f"`{control.column}` gives more than {_MAX_TESTS:,} tests"
        raise InputError(source.name, cause, "Check --by, or choose features with --feature-set")
    differences = find_differences(
        plan.values,
        plan.contrasts,
        whole_table=source.values,
        withheld=plan.withheld,
        test=options.test,
        alpha=options.alpha,
        discarded=discarded_by_selection(source, options.feature_set, len(plan.features)),
        jobs=options.cores,
    )
    summary = Summary(
        differences,
        compare_profiles(plan.values, plan.design, differences, seed=options.seed),
        plan.features,
        source.meanings,
        source.units,
        by=control.column,
        control=spoken(control.column, control.label),
        day=plan.design.names["day"],
        within=plan.within,
        seed=options.seed,
        prefix=prefix,
    )
    interactions = find_interactions(source, plan, options, discarded=differences.discarded)
    responses = interactions and InteractionSummary(interactions, source.units, prefix)
    notes = list(source.notes)
    source.note(*summary.design())
    source.warn(*summary.warnings())

    def draw() -> list[Block]:
        names = replicate_names(source.labels)
        key_features = by_prominence(in_set(plan.features, "tierpsy_8")[:8])
        colours = group_colours(source.groups(control.column))
        replicates = Replicates(
            plan.values, names, plan.design.units, source.units, colours, source.is_incomplete
        )
        blocks = comparison_blocks(summary, replicates, key_features)
        if responses:
            colours = group_colours(source.groups(responses.found.background.column))
            if own := responses.blocks(replace(replicates, colours=colours)):
                # The figures of the interactions take the place of the others beside the findings.
                blocks = [*own, *(lead(block, "") for block in blocks)]
        return [*blocks, *reading_blocks(notes)]

    section = Section(
        title=f"Comparison with {summary.control}",
        label="Comparison",
        findings=summary.findings(),
        methods=summary.methods(),
        references=REFERENCES,
    )
    tables = tables_of(summary)
    if responses:
        source.warn(*responses.warnings())
        section = responses.added_to(section)
        tables["interactions"] = responses.found.table()
    return Comparison(tables, section, draw)
