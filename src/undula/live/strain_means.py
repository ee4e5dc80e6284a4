"""Speed and sinusoidal amplitude by strain: ``strain_means.csv`` and its section of the report."""

import numpy as np
import pandas as pd

from undula import features
from undula.io.stored.analysis import StoredAnalysis
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import UndulaError
from undula.model.figures import pretty_unit
from undula.model.profiles import Profiles
from undula.report.sections import PALETTE, Block, Section, axis, figure, literal, table
from undula.stats.design_reading import read_design
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import store

_TITLES = {
    "moving_speed_per_area": "Speed over body area",
    "sinusoidal_amplitude_per_area": "Sinusoidal amplitude over body area",
    "moving_speed_mean": "Speed",
    "sinusoidal_amplitude_mean": "Sinusoidal amplitude",
}
_METHODS = (
    "The speed of the centroid was measured over a third of a second and averaged where it "
    "exceeded 30 µm/s. The sinusoidal amplitude is the width of the smallest rectangle around the "
    "midline, averaged over the frames in which the worm moved with a sinusoidal posture. Frames "
    "in which the stage moved were left out. Both measures were divided by the area of the worm's "
    "silhouette. Each strain's mean and standard error were then divided by the largest mean."
)


def store_strain_means(results: Results, progress: Progress) -> None:
    """Store the strains' means. If they cannot be computed, any earlier ones are removed."""
    outputs, section = {}, {}
    if results.recordings:
        try:
            outputs["strain_means"] = _strain_means(results.profiles, progress)
            section = vars(_section(outputs["strain_means"]))
        except UndulaError as error:
            progress.warn(f"The strains' speed and amplitude are not compared. {error.message}")
    analysis = StoredAnalysis(command="live", order=70, section=section)
    store(ResultsFolder(results.path), analysis, outputs, inputs=["features"])


def _strain_means(profiles: Profiles, progress: Progress) -> pd.DataFrame:
    names = [name for name in _TITLES if name in profiles.units]
    if not names:
        raise UndulaError("Their features are not in the feature set.")
    labels = profiles.labels.assign(strain=profiles.labels.get("strain", ""))
    if labels["length_unit"].nunique() > 1:
        raise UndulaError("Only some recordings have a scale.")
    design = read_design(labels, "strain", profiles.values.to_numpy(float))
    for text in design.notes:
        progress.note(text)
    # An animal that was followed twice counts once, and so does a plate of a single strain.
    keys = [labels["strain"].to_numpy(str), design.units]
    replicates = profiles.values[names].astype(float).groupby(keys, sort=False).mean()
    strains = replicates.index.get_level_values(0).tolist()
    parts = []
    for name in names:
        means = pd.DataFrame(vars(features.normalised_means(replicates[name].to_numpy(), strains)))
        means.insert(1, "feature", name)
        unit = features.describe(name, length_unit=labels["length_unit"].iloc[0]).unit
        means.insert(2, "unit", unit)
        parts.append(means.rename(columns={"groups": "strain", "count": "replicates"}))
    return pd.concat(parts, ignore_index=True)


def _section(means: pd.DataFrame) -> Section:
    means = means.assign(
        strain=means["strain"].replace("", "no strain"),
        unit=means["unit"].map(pretty_unit),
        text=list(map(_mean_and_sem, means["mean"], means["sem"])),
    )
    listing = means.drop_duplicates("strain")[["strain", "replicates"]].rename(columns=str.title)
    findings, blocks = [], []
    for name, rows in means.groupby("feature", sort=False):
        title = _TITLES[str(name)]
        listing[f"{title} ({rows['unit'].iloc[0]})"] = rows["text"].tolist()
        if "per_area" not in str(name):
            findings.append(_finding(title, rows))
        elif len(rows) > 1:
            blocks.append(_chart(title, rows))
    return Section(
        name="live",
        title="Speed and amplitude by strain",
        findings=findings,
        blocks=[*blocks, table(list(listing), listing.to_numpy().tolist())],
        methods=_METHODS,
    )


def _finding(title: str, rows: pd.DataFrame) -> str:
    rows = rows.dropna(subset="mean").sort_values("mean")
    if rows.empty:
        return f"{title} could not be measured."
    low, high = rows.iloc[0], rows.iloc[-1]
    if len(rows) == 1:
        return f"{title} is {low['text']} {low['unit']} on average."
    ends = (f"{row['text']} {row['unit']} in {row['strain']}" for row in (low, high))
    return f"{title} ranges from {' to '.join(ends)} (mean ± SEM)."


def _mean_and_sem(mean: float, sem: float) -> str:
    return " ± ".join(
        np.format_float_positional(value, digits, fractional=False, trim="-")
        for value, digits in ((mean, 3), (sem, 2))
        if not np.isnan(value)
    )


def _chart(title: str, rows: pd.DataFrame) -> Block:
    bars = {
        "type": "bar",
        "x": rows["strain"].map(literal).tolist(),
        "y": rows["normalised_mean"].tolist(),
        "marker": {"color": PALETTE[4]},
    }
    # Plotly would draw a missing error as zero.
    known = rows.dropna(subset="normalised_sem")
    errors = {
        "type": "scatter",
        "mode": "markers",
        "x": known["strain"].map(literal).tolist(),
        "y": known["normalised_mean"].tolist(),
        "error_y": {"type": "data", "array": known["normalised_sem"].tolist(), "color": "#333"},
        "marker": {"opacity": 0},
        "hoverinfo": "skip",
    }
    axes = {"xaxis": axis("Strain", type="category"), "yaxis": axis("Fraction of the largest mean")}
    caption = "Mean ± SEM."
    if len(known) < len(rows):
        caption += " A single replicate has no SEM."
    return figure(title, [bars, errors], axes | {"showlegend": False}, caption=caption)
