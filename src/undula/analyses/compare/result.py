"""What `compare` returns, and its tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from undula.analyses.base import Tabulated
from undula.analyses.compare.findings import Account
from undula.io.tabular.column_tables import Table, repeated
from undula.stats.feature_tests import MEASURES

if TYPE_CHECKING:
    import pandas as pd

FIRST_COLUMNS = {"comparisons": "group", "hits": "rank", "trends": "group"}


class Comparison(Tabulated):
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

    def _shown_table(self) -> pd.DataFrame:
        return self.hits


def tables_of(account: Account) -> dict[str, Table]:
    """Return the tables of `FIRST_COLUMNS`, the trends only if there are any."""
    # The trends come last, so that each table's rows are a slice.
    pairs = len(account.ranked)
    tables = {"comparisons": _tests(account, slice(pairs)), "hits": _hits(account)}
    return tables | ({"trends": _tests(account, slice(pairs, None))} if account.trends else {})


def _tests(account: Account, places: slice) -> Table:
    found, count = account.found, len(account.features)
    contrasts = found.contrasts[places]
    measures, counts = (np.hstack(list(each[places])).T for each in (found.measures, found.counts))
    table = {
        "group": repeated([each.group for each in contrasts], count),
        "feature": repeated(account.features, times=len(contrasts)),
        MEASURES[:3]: measures[:, :3],
        ("p", "q"): np.column_stack([found.p[places].ravel(), found.q[places].ravel()]),
    }
    if contrasts[0].over:
        table |= {"n": counts.sum(axis=1), "slope": measures[:, 3]}
        table["over"] = repeated([each.over for each in contrasts], count)
        table["levels"] = repeated([" < ".join(each.levels) for each in contrasts], count)
    else:
        table |= {("n", "n_control"): counts, MEASURES[3:]: measures[:, 3:]}
        table["control"] = repeated([each.control for each in contrasts], count)
    table["within"] = repeated([each.within for each in contrasts], count)
    return table | {"test": found.tests[places].ravel()}


def _hits(account: Account) -> Table:
    found, overall, places = account.found, account.overall, account.ranked
    contrasts = [found.contrasts[place] for place in places]
    arranged = [each.arranged for each in contrasts]
    return {
        "rank": np.arange(len(places)) + 1,
        "group": [each.group for each in contrasts],
        "within": [each.within for each in contrasts],
        "differs": found.differs[places],
        "group_q": found.group_q[places],
        "significant_features": account.hit_counts[places],
        "tested_features": (~np.isnan(found.p)).sum(axis=1)[places],
        "smallest_q": np.fmin.reduce(found.q, axis=1)[places],
        "distance": overall.distance[places],
        "overall_p": overall.p[places],
        "overall_q": overall.q[places],
        ("n", "n_control"): [*map(account.sizes, places)],
        "unit": [each.unit_name for each in arranged],
        "block": ["within and between" if each.is_across else each.block_name for each in arranged],
        "smallest_possible_p": found.smallest_p[places],
        "top_features": [
            "; ".join(account.features[at] for at in account.top_features(place, 3))
            for place in places
        ],
    }
