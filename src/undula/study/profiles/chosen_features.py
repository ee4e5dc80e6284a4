"""The features of a ``--feature-set``, and whether `classify` selected them on the same rows."""

from collections.abc import Callable, Sequence
from pathlib import Path

from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.io.tabular.column_roles import without_window
from undula.io.tabular.name_list import read_name_list
from undula.model.options import PathLike
from undula.model.wording import some_of
from undula.study.naming import feature_names, named_set
from undula.study.profiles.source import Source
from undula.study.stored_analyses import SHEET, StoredAnalyses, read_sources

FEATURE_SET = "feature_set"
SELECTED = "selected_features"


def in_set(
    columns: Sequence[str], feature_set: PathLike, warn: Callable[[str], object] | None = None
) -> list[str]:
    """Return the columns that a named set or a file lists, in its order and in any time window.

    A file may name any column, also one that is not in Undula's catalogue.
    """
    spellings = {name: (name.casefold(), without_window(name).casefold()) for name in columns}
    known = {each for own in spellings.values() for each in own}
    path = Path(feature_set).expanduser()
    if named_set(feature_set) or not path.is_file():
        listed = feature_names(feature_set)
    else:
        listed = read_name_list(path, lambda cell: cell.casefold() in known)
    if warn and (absent := [name for name in listed if name.casefold() not in known]):
        warn(f"The table lacks {len(absent):,} of the set's features: {some_of(absent)}.")
    order = {name.casefold(): index for index, name in enumerate(listed)}
    ranks = {name: order.get(full, order.get(bare)) for name, (full, bare) in spellings.items()}
    found = {name: rank for name, rank in ranks.items() if rank is not None}
    return sorted(found, key=found.__getitem__)


def discarded_by_selection(source: Source, feature_set: PathLike | None, kept: int) -> int:
    """Return how many features such a selection discarded; 0 if there was none.

    It may have been measured in place of the catalogue, or be given as `feature_set`, which leaves
    `kept` of the source's features.
    """
    columns = source.features
    if source.home is not None:
        measured = source.home.read_settings().features.get("feature_set")
        if measured and not named_set(measured) and _is_own(source, source.home.path / measured):
            return len({*feature_names(), *columns}) - kept
    if feature_set is None or named_set(feature_set):
        return 0
    return len(columns) - kept if _is_own(source, Path(feature_set).expanduser()) else 0


def _is_own(source: Source, path: Path) -> bool:
    """Return whether a file is the study's selection, a copy, or another folder's of its table."""
    folders = [each for each in (source.folder, source.home) if each is not None]
    lists = [folder.table(name) for folder in folders for name in (FEATURE_SET, SELECTED)]
    if path.resolve() in lists or any(_is_copy(path, each) for each in lists):
        return True
    if source.folder is None or path.stem not in (FEATURE_SET, SELECTED):
        return False
    other = ResultsFolder(path.resolve().parent.parent)
    if not is_results_folder(other.path):
        return False
    stored = StoredAnalyses(source.folder)
    tables = [name for name in source.inputs if not name.startswith(SHEET)]
    return any(stored.hash_of(name) in read_sources(other).values() for name in tables)


def _is_copy(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and first.read_bytes() == second.read_bytes()
