"""What `compare` returns, and its tables."""

import numpy as np
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.compare.findings import Summary
from undula.stats.feature_tests import MEASURES


class Comparison(Result):
    """How each group differs from its control."""

    @property
    def tests(self) -> pd.DataFrame:
        """A row per group and feature, as in ``comparisons.csv``."""
        return self.table("comparisons")

    @property
    def hits(self) -> pd.DataFrame:
        """A row per group, those that differ the most first."""
        return self.table("hits")

    @property
    def trends(self) -> pd.DataFrame:
        """A row per series of doses or ages and feature."""
        return self.table("trends")

    @property
    def interactions(self) -> pd.DataFrame:
        """A row per strain, treatment and feature, if the study crosses two such factors."""
        return self.table("interactions")

    def _shown_table(self) -> pd.DataFrame:
        return self.hits


def tables_of(summary: Summary) -> dict[str, pd.DataFrame]:
    """Return the tests, the ranked groups, and the trends if there are any."""
    # The trends come last among the contrasts, so each table's rows are a slice.
    pairs = len(summary.ranked)
    tables = {"comparisons": _tests(summary, slice(pairs)), "hits": _hits(summary)}
    if summary.trends:
        tables["trends"] = _tests(summary, slice(pairs, None))
    return tables


def _tests(summary: Summary, rows: slice) -> pd.DataFrame:
    differences = summary.differences
    contrasts = differences.contrasts[rows]
    measures = {name: differences.measure(name)[rows].ravel() for name in MEASURES}
    n, n_control = (differences.counts[rows, side].ravel().astype(int) for side in (0, 1))

    def per_feature(texts: list[str]) -> pd.Index:
        return pd.Index(texts, dtype=str).repeat(len(summary.features))

    columns = {
        "group": per_feature([contrast.group for contrast in contrasts]),
        "feature": list(summary.features) * len(contrasts),
        **{name: measures[name] for name in MEASURES[:3]},
        "p": differences.p[rows].ravel(),
        "q": differences.q[rows].ravel(),
    }
    if contrasts[0].over:
        columns["n"] = n + n_control
        columns["slope"] = measures["difference"]
        columns["over"] = per_feature([contrast.over for contrast in contrasts])
        columns["levels"] = per_feature([" < ".join(contrast.levels) for contrast in contrasts])
    else:
        columns |= {"n": n, "n_control": n_control}
        columns |= {name: measures[name] for name in MEASURES[3:6]}
        columns["control"] = per_feature([contrast.control for contrast in contrasts])
    columns["within"] = per_feature([contrast.within for contrast in contrasts])
    columns["test"] = differences.tests[rows].ravel()
    if not contrasts[0].over:
        columns |= {name: measures[name] for name in MEASURES[6:]}
    return pd.DataFrame(columns, copy=False)


def _hits(summary: Summary) -> pd.DataFrame:
    differences, overall, ranked = summary.differences, summary.overall, summary.ranked
    contrasts = [differences.contrasts[index] for index in ranked]
    n, n_control = np.transpose([summary.sizes(index) for index in ranked])
    columns = {
        "rank": np.arange(len(ranked)) + 1,
        "group": [contrast.group for contrast in contrasts],
        "within": [contrast.within for contrast in contrasts],
        "differs": differences.differs[ranked],
        "group_q": differences.group_q[ranked],
        "significant_features": summary.hit_counts[ranked],
        "tested_features": (~np.isnan(differences.p)).sum(axis=1)[ranked],
        "smallest_q": np.fmin.reduce(differences.q, axis=1)[ranked],
        "distance": overall.distance[ranked],
        "overall_p": overall.p[ranked],
        "overall_q": overall.q[ranked],
        "n": n,
        "n_control": n_control,
        "unit": [contrast.arranged.unit_name for contrast in contrasts],
        "block": [
            "within and between" if contrast.arranged.is_across else contrast.arranged.block_name
            for contrast in contrasts
        ],
        "smallest_possible_p": differences.smallest_p[ranked],
        "top_features": [
            "; ".join(summary.features[feature] for feature in summary.top_features(index, 3))
            for index in ranked
        ],
    }
    return pd.DataFrame(columns)
