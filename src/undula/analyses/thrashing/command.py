"""Count the body bends per minute of each swimming worm."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undula.analyses import group_blocks
from undula.analyses.base import Result, analysis
from undula.analyses.groups import GroupOptions, with_labels
from undula.analyses.recordings import RecordingOptions, Recordings, analyse_in_run, row_labels
from undula.model.errors import InputError
from undula.model.figures import axis
from undula.model.profiles import replicate_names
from undula.model.wording import some_of
from undula.report.sections import Block, Section, reading_blocks
from undula.study.batch import Batch
from undula.study.feature_config import FeatureConfig
from undula.study.feature_steps import kept_series, wells_of
from undula.study.options import ScaleOptions
from undula.study.stored_recording import TrackedRecording

RATE = "bends_per_min"
MIN_OBSERVED_S = 5.0

_ORDER = 8
_TITLE = "Body bends per minute"
_MEANING = "Changes in the direction of bending at the midbody, per minute with a midline."


@dataclass(frozen=True, kw_only=True)
class ThrashingOptions(RecordingOptions, GroupOptions, ScaleOptions):
    """Which recordings to count, and how to group them."""


@analysis(ThrashingOptions, order=_ORDER)
def thrashing(source: Recordings, options: ThrashingOptions) -> Result:
    """Count each worm's body bends per minute, and compare the groups.

    A bend is a change in the direction of bending at the midbody, so a full cycle has two.

    Returns
    -------
    Result
        With the tables ``thrashing``, a row per recording or well; ``thrashing_by_worm``; and
        ``thrashing_groups``.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from undula.simulate import SWIMMER, simulate
    >>> worm = replace(SWIMMER, frequency_hz=1.5, variation=0, unsteadiness=0)
    >>> found = undula.thrashing(simulate(worm, duration_s=20).truth)
    >>> found.table("thrashing_by_worm")["bends_per_min"].round(-1).tolist()
    [180.0]
    """
    return _thrashing(source, options)


def analyse_thrashing(batch: Batch) -> None:
    """Count the bends of a run's worms, with the default options."""
    analyse_in_run(batch, "thrashing", _ORDER, _thrashing, ThrashingOptions(batch.folder.path))


def _thrashing(source: Recordings, options: ThrashingOptions) -> Result:
    worms = _count_study(source, source.load_features())
    totals = worms.groupby(level=0)[["bends", "observed_s"]].sum().reindex(range(len(source.rows)))
    rates = (60 * totals["bends"] / totals["observed_s"]).to_frame(RATE)
    if rates[RATE].isna().any():
        names = some_of(replicate_names(source.labels)[rates[RATE].isna()].tolist())
        source.warn(
            f"No bends could be counted in {names}. That needs midlines, and a known frame rate of "
            "five or more frames per cycle of bending."
        )
    rows, groups, withheld = options.groups(source, rates.to_numpy(), ["body_bend_rate"])
    means = groups.table(rates[rows], withheld)
    profiles = source.profiles(rates.to_numpy(), {RATE: ("1/min", _MEANING)})
    by_worm = with_labels(profiles.labels, worms)
    findings = group_blocks.mean_findings("thrashing", means, groups, digits=0, unit="bends/min")
    section = Section(
        title="Thrashing",
        label="Thrashing",
        findings=findings or ["No bends could be counted."],
        methods=(
            "A body bend (thrash) was a change in the direction of bending at the midbody, so that "
            "a full cycle counted as two. Bends were summed over the worms of a recording or well, "
            "and divided by the time for which those had a midline, pauses included. "
            f"{group_blocks.statistics_in_words(means, groups)}"
        ),
    )

    def draw() -> list[Block]:
        y_axis = axis(_TITLE, rangemode="tozero")
        figure = group_blocks.dots_figure("Thrashing", groups, rates[RATE].to_numpy()[rows], y_axis)
        table = group_blocks.means_table(means, {RATE: _TITLE})
        return [figure, table, *reading_blocks(source.notes)] if findings else []

    tables = {"thrashing": profiles, "thrashing_by_worm": by_worm, "thrashing_groups": means}
    return Result(tables, section, draw)


def _count_study(source: Recordings, config: FeatureConfig) -> pd.DataFrame:
    """Return a row per track. The index is its replicate, whose labels are set."""
    if not source.recordings:
        raise InputError(source.name, "no recording has tracks", "Give videos to `undula run`")
    rows, tables = [], []
    for recording in source.recordings:
        worms = _count_worms(recording, config)
        for well in wells_of(recording):
            rows.append(row_labels(recording, well))
            tables.append(worms[worms["well"] == well] if well else worms)
    source.set_rows(rows)
    return pd.concat(tables, keys=range(len(tables))).droplevel(1).drop(columns="well")


def _count_worms(recording: TrackedRecording, config: FeatureConfig) -> pd.DataFrame:
    fps, rows = recording.calibration.fps or np.nan, []
    for series in kept_series(recording, config, ["body_bend"]):
        is_bend = series.columns["body_bend"]
        frames = np.isfinite(is_bend).sum()
        bends = np.nansum(is_bend) if frames else np.nan
        rows.append((series.well, series.track, series.time_s[0], frames / fps, bends))
    worms = pd.DataFrame(rows, columns=["well", "track", "start_s", "observed_s", "bends"])
    worms = worms.astype({"track": int, "start_s": float, "observed_s": float, "bends": float})
    rate = 60 * worms["bends"] / worms["observed_s"]
    return worms.assign(**{RATE: rate.where(worms["observed_s"] >= MIN_OBSERVED_S)})
