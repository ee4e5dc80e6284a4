"""Find which groups are alike."""

from undula.analyses.base import analysis
from undula.analyses.network.groups import relate_groups
from undula.analyses.network.options import NetworkMethodOptions, NetworkOptions
from undula.analyses.network.result import PhenotypeNetwork
from undula.model.errors import UndulaError
from undula.study.profiles.chosen_features import discarded_by_selection
from undula.study.profiles.source import Source

ORDER = 40


@analysis(NetworkOptions, order=ORDER)
def network(source: Source, options: NetworkOptions) -> PhenotypeNetwork:
    """Find which groups are alike, write the tables and GraphML, and add to the report.

    Returns
    -------
    PhenotypeNetwork
        With the ``distances`` between the groups, their clusters in ``groups``, the ``links``, and
        the tests of ``sets`` and ``pairs``.

    Examples
    --------
    >>> table = pd.DataFrame({"strain": np.repeat(["N2", "dpy-5", "dpy-10"], 6)})
    >>> table["length"] = np.repeat([1000, 700, 720], 6) + np.random.default_rng(0).normal(0, 9, 18)
    >>> found = undula.network(table, by="strain")
    >>> found.distances["dpy-5"].sort_values().index.tolist()
    ['dpy-5', 'dpy-10', 'N2']
    """
    return find_network(source, options, by=options.by, control=options.control, jobs=options.cores)


def find_network(
    source: Source, options: NetworkMethodOptions, *, by: str, control: str | None, jobs: int
) -> PhenotypeNetwork:
    """Return the network of a source's groups, without writing anything."""
    if discarded_by_selection(source, None, len(source.features)):
        raise UndulaError(
            "These features were selected on the same replicates, which would inflate the "
            "distances and invalidate the tests. Run `undula features --feature-set all` first."
        )
    return PhenotypeNetwork(relate_groups(source, options, by, control, jobs))
