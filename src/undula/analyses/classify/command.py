"""Predict each replicate's group by cross-validation, and select features."""

from undula.analyses.base import analysis
from undula.analyses.classify.dataset import choose_dataset
from undula.analyses.classify.figures import classification_blocks
from undula.analyses.classify.findings import findings_of, methods_of, warnings_of
from undula.analyses.classify.fits import fit_all
from undula.analyses.classify.options import ClassifyOptions
from undula.analyses.classify.result import Classification
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Section, reading_blocks
from undula.study.profiles.source import Source


@analysis(ClassifyOptions, order=20)
def classify(source: Source, options: ClassifyOptions) -> Classification:
    """Predict each replicate's group by cross-validation, select features, and add to the report.

    Returns
    -------
    Classification
        With the ``accuracy``, each row's ``predictions``, the ``selected`` features, and
        ``predict`` to label new replicates.

    Examples
    --------
    >>> table = pd.DataFrame({"strain": ["N2"] * 4 + ["dpy-5"] * 4})
    >>> table["length"] = [1010.5, 990.2, 1022.0, 985.1, 702.3, 688.9, 715.4, 699.0]
    >>> result = undula.classify(table, by="strain")
    >>> result.accuracy
    1.0
    >>> result.predict(pd.DataFrame({"length": [695.5, 1001.3]}))["predicted"].tolist()
    ['dpy-5', 'N2']
    """
    fits = fit_all(choose_dataset(source, options))
    section = Section(
        title=f"Classification by {fits.data.by}",
        label="Classification",
        findings=findings_of(fits),
        warnings=warnings_of(fits),
        blocks=[*classification_blocks(fits), *reading_blocks(source.notes)],
        methods=methods_of(fits),
        references=[FEATURES_PAPER],
    )
    return Classification(fits, section)
