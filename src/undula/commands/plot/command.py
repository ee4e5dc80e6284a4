"""`plot`: one figure for a paper, of a measurement by group or from a report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.commands.plot.feature_chart import feature_chart
from undula.commands.plot.options import PlotOptions, millimetres
from undula.io.atomic import write_bytes
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.model.display import one_of
from undula.model.errors import InputError
from undula.model.figures import (
    Chart,
)
from undula.model.options import PathLike, takes
from undula.report import with_analyses
from undula.report.charts import charts_in_report, charts_of, columns_for, figure_of
from undula.study.analysis_views import Analysed
from undula.study.journal import journalled
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import StoredAnalyses

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@takes(PlotOptions)
def plot(options: PlotOptions) -> Figure:
    """Draw one measurement by group, or a figure of the report, and save it for a paper.

    Each dot is an independent replicate, as `compare` counts them, and doses are on a logarithmic
    axis. With `figure`, the source may also be the result of an analysis.

    Returns
    -------
    plotly.graph_objects.Figure
        The same figure, for a notebook.

    Examples
    --------
    >>> table = pd.DataFrame({"strain": ["N2"] * 3 + ["dpy-5"] * 3})
    >>> table["length (µm)"] = [1010.5, 990.2, 1022.0, 702.3, 688.9, 715.4]
    >>> figure = undula.plot(table, "length.pdf", feature="length (µm)", by="strain")
    >>> figure.layout.xaxis.title.text, figure.layout.yaxis.ticktext
    ('Length (µm)', ('N2 (n = 3)', 'dpy-5 (n = 3)'))
    """
    with journalled("plot", options, source=options.source) as progress:
        if options.figure:
            charts = _report_charts(options.source)
            chart = charts[one_of(options.figure, charts, "figure")]
        else:
            chart = feature_chart(options.open(progress), options)
        if options.output is not None:
            _save(chart, Path(options.output).expanduser(), options, progress)
    return figure_of(chart)


def figure_titles(source: PathLike | Results | Analysed) -> list[str]:
    """Return the titles of the figures in a results folder's report, which `plot` can save.

    Returns
    -------
    list of str
        In the order of the report.

    Examples
    --------
    >>> "plate_1: paths" in undula.figure_titles("results")
    True
    """
    return list(_report_charts(source))


def _report_charts(source: Any) -> dict[str, Chart]:
    if isinstance(source, Analysed):
        return charts_of(source.section)
    path = source.path if isinstance(source, Results) else source
    is_path = isinstance(path, str | os.PathLike)
    if not is_path or not is_results_folder(ResultsFolder(path).path):
        remedy = "Give a results folder, or draw a column of a table with --feature"
        raise InputError(os.fspath(path) if is_path else "the table", "it has no report", remedy)
    folder = ResultsFolder(path)
    stored, charts = StoredAnalyses(folder), {}
    if stored.is_outdated("report"):
        cause = "the study has changed since it was written"
        raise InputError(folder.report, cause, "Run `undula report`")
    if folder.report.exists():
        # The analyses may have become outdated since, or be those of the first release.
        charts = charts_in_report(with_analyses(folder.report.read_bytes(), stored.sections()))
    if not charts:
        raise InputError(folder.given, "it has no report with figures", "Run `undula report`")
    return charts


def _save(chart: Chart, path: Path, options: PlotOptions, progress: Progress) -> None:
    from undula.report.figure_files import draw  # matplotlib takes half a second to import

    width_mm = millimetres(options.width or columns_for(chart))
    content = draw(chart, options.format, width_mm=width_mm, bare=options.bare, warn=progress.warn)
    write_bytes(path, content)
