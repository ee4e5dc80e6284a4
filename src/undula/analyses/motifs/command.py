"""Find a study's motifs, and match every replicate against them."""

from pathlib import Path

import pandas as pd

import undula
from undula.analyses.base import AnalysisOptions, Opened, Result, analysis
from undula.analyses.motifs.eigenworms import fitted_eigenworms, given_eigenworms
from undula.analyses.motifs.files import DICTIONARY, read_dictionary, write_dictionary
from undula.analyses.motifs.options import MotifOptions
from undula.analyses.motifs.profiles import MotifProfiles
from undula.analyses.motifs.replicates import replicates_of_arrays, replicates_of_recordings
from undula.analyses.motifs.search import adapt_dictionary, find_dictionary, match_replicates
from undula.analyses.motifs.section import motif_blocks, motif_section
from undula.analyses.network.options import NetworkMethodOptions
from undula.analyses.network.result import PhenotypeNetwork
from undula.analyses.recordings import Recordings
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.eigenworms import write_eigenworms
from undula.model.errors import InputError, UndulaError
from undula.model.label_names import is_flagged
from undula.model.options import PathLike
from undula.model.profiles import Profiles
from undula.motifs.types import Dictionary
from undula.posture.eigenworms import Eigenworms, built_in_eigenworms
from undula.report.sections import Block, reading_blocks


class MotifStudy(Result):
    """A dictionary of motifs, and how closely and how often each replicate matches them.

    Attributes
    ----------
    profiles
        For each replicate, its distance to each motif and then its rate of each.
    dictionary
        The motifs and their eigenworms, which can be given to another study.
    most_telling
        The motifs whose distances best distinguish the groups, with the best first.
    network
        What `undula.network` returned, if ``by`` was given.
    """

    def __init__(
        self, found: MotifProfiles, source: Recordings, options: MotifOptions, made_from: str
    ) -> None:
        self._found, self._options, self._made_from = found, options, made_from
        self.dictionary, self.most_telling = found.dictionary, found.most_telling
        self.profiles = source.profiles(found.values, found.measurements())
        self.network: PhenotypeNetwork | None = None

        def draw() -> list[Block]:
            pairs = self.network.pairs if self.network else pd.DataFrame()
            return [*motif_blocks(found, pairs), *reading_blocks(source.notes)]

        tables = found.tables(self.profiles.labels)
        super().__init__({"motifs": self.profiles, **tables}, motif_section(found, options), draw)

    @property
    def distances(self) -> Profiles:
        """The profiles without the rates, as in the paper."""
        values = self.profiles.values.iloc[:, : len(self.dictionary)]
        units = {name: self.profiles.units[name] for name in values}
        return Profiles(self.profiles.labels, values, units, self.profiles.meanings)

    @property
    def findings(self) -> list[str]:
        """The answer in a few sentences, with that of the network."""
        return super().findings + (self.network.findings if self.network else [])

    def save_dictionary(self, path: PathLike) -> None:
        """Write the dictionary as an HDF5 file, which another study takes as ``dictionary``."""
        write_dictionary(Path(path).expanduser(), self.dictionary)

    def finish(self, command: str, order: int, source: Opened, options: AnalysisOptions) -> None:
        """Store the result and the dictionary, and then make any network from the stored table."""
        super().finish(command, order, source, options)
        if source.folder:
            path = self.paths["dictionary"] = source.folder.models / DICTIONARY
            write_dictionary(path, self.dictionary, made_from=self._made_from)
            eigenworms = Eigenworms(self.dictionary.eigenworms, self.dictionary.origin)
            write_eigenworms(path.with_name("motif_eigenworms.csv"), eigenworms)
        if self._options.by is not None:
            self.network = self._make_network(source)
        if self.network:
            self.paths |= self.network.paths
            # The section now also shows the motifs that distinguish the network's pairs.
            super().finish(command, order, source, options)

    def _make_network(self, source: Opened) -> PhenotypeNetwork | None:
        """Return the network of the groups. If none can be made, the profiles still stand."""
        options = self._options
        try:
            return undula.network(
                source.folder.path if source.folder else self.profiles,
                tables="motifs" if source.folder else (),
                by=str(self._found.by),
                control=self._found.control,
                jobs=options.jobs,
                progress=source.progress,
                **vars(options.part(NetworkMethodOptions)),
            )
        except UndulaError as error:
            table = self.paths.get("motifs", "the profiles")
            cause = "no network can be made of these profiles"
            self.failures.append(InputError(table, cause, error.message.removesuffix(".")))
            source.progress.failure(self.failures[-1])
            return None


@analysis(MotifOptions, order=50)
def find_motifs(source: Recordings, options: MotifOptions) -> MotifStudy:
    """Find the behaviours that worms repeat, and profile each replicate by them.

    The method is that of Brown et al. (2013). In a results folder, only what has changed is redone.

    The source may also be a dict of arrays by recording, each with a row per frame and NaN in gaps:
    midlines (T, 49, 2), tangent angles (T, 48) in radians, or amplitudes (T, 4 or more) of
    `eigenworms` or else of the built-in ones. A list of arrays stands for several worms.

    Returns
    -------
    MotifStudy
        With ``profiles``, a row per replicate; the ``dictionary``; and any ``network``.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> plates = {name: simulate(duration_s=30, seed=seed).truth for seed, name in enumerate("ab")}
    >>> study = undula.find_motifs(plates, lengths_s=[1.6, 4])
    >>> study.dictionary
    <Dictionary of 4 motifs>
    >>> list(study.distances.values)[:2]
    ['motif_001_distance', 'motif_002_distance']
    >>> undula.find_motifs("results", dictionary=study.dictionary).profiles.values.shape
    (6, 8)
    """
    given, eigenworms = _given_dictionary(options), given_eigenworms(options.eigenworms)
    if options.is_of_arrays:
        replicates = replicates_of_arrays(options, eigenworms or built_in_eigenworms())
        source.load()
    else:
        replicates = replicates_of_recordings(source)
    if not replicates:
        raise UndulaError("No recording has postures in which to find motifs.")
    source.set_rows([replicate.labels for replicate in replicates])
    if options.is_of_arrays and options.control is not None:
        source.control = source.find_control(None, options.control)
    by = _group_column(source, options.by)
    if given is None:
        good = [each for each in replicates if not is_flagged(each.labels)] or replicates
        eigenworms = eigenworms or fitted_eigenworms(good, source.control, source.warn)
        dictionary, made_from = find_dictionary(source, good, eigenworms, options)
    else:
        dictionary, made_from = adapt_dictionary(source, replicates, given, options.span_s), ""
    values = match_replicates(source, replicates, dictionary)
    usable, conditions = source.rows_to_draw(values, by or "")
    control = source.control.label if source.control and source.control.column == by else None
    found = MotifProfiles(replicates, dictionary, values, by, control, usable, conditions)
    source.warn(*found.warnings())
    return MotifStudy(found, source, options, made_from)


def _given_dictionary(options: MotifOptions) -> Dictionary | None:
    if options.dictionary is None or isinstance(options.dictionary, Dictionary):
        return options.dictionary
    path = Path(options.dictionary).expanduser()
    return read_dictionary(ResultsFolder(path).models / DICTIONARY if path.is_dir() else path)


def _group_column(source: Recordings, by: str | None) -> str | None:
    """Return the label that makes the groups: the one asked for, or else the likeliest."""
    if by is not None:
        return source.column(by)
    if source.control:
        return source.control.column
    return next((name for name in ("strain", "treatment") if name in source.labels), None)
