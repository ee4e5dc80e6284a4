"""Read the files that feature options name into the settings, which then stand alone."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from undula import features
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.tabular.eigenworms import read_eigenworms
from undula.io.tabular.regions import LAWN, Shape, read_regions
from undula.model.errors import InputError
from undula.model.wording import some_of
from undula.study.feature_options import FeatureOptions, no_longer_given
from undula.study.matching import recordings_called
from undula.study.naming import DOWNLOADED_SET, feature_names, named_set
from undula.study.places import with_drawn_names


def choose(
    options: FeatureOptions,
    folder: ResultsFolder,
    settings: Settings,
    entries: Sequence[Entry],
    doubt: Callable[[str], None],
) -> features.Eigenworms | None:
    """Put `options` in `settings`. Return the user's own eigenworms, to be saved with them."""
    given, before, basis = options.given(), settings.features, None

    def file_of(option: str) -> Path:
        path = Path(given[option]).expanduser()
        given[option] = folder.relative(path.resolve())
        return path

    name = named_set(options.feature_set)
    is_built_in = name and DOWNLOADED_SET not in name
    settings.feature_names = [] if is_built_in else feature_names(options.feature_set)
    if name is None:
        file_of("feature_set")
    elif "feature_set" in given:
        given["feature_set"] = name

    word = options.eigenworms.strip().lower() if isinstance(options.eigenworms, str) else ""
    if word in ("built-in", "builtin"):
        given.pop("eigenworms", None)
        settings.eigenworms = {"origin": "built-in"}
    elif word in ("controls", "control"):
        given["eigenworms"] = "controls"
    else:
        basis = _own_basis(file_of("eigenworms"), folder)
        settings.eigenworms = record_of(basis)

    regions = _regions(file_of("regions"), entries, doubt) if options.regions else []
    settings.regions = with_drawn_names(regions, folder)
    settings.features = given
    if dropped := [option for option in before if option not in given]:
        doubt(no_longer_given(dropped))
    return basis


def record_of(basis: features.Eigenworms) -> dict[str, str]:
    """Return what ``settings.toml`` says of a basis."""
    return {
        "origin": basis.origin,
        "mark": hashlib.sha256(basis.vectors.tobytes()).hexdigest()[:20],
    }


def _own_basis(path: Path, folder: ResultsFolder) -> features.Eigenworms:
    if not path.is_file():
        remedy = "Give --eigenworms built-in, controls, or a file"
        raise InputError(path, "there is no such file", remedy)
    if path.resolve() == folder.eigenworms:
        remedy = "Copy it out of the results folder, and name the copy"
        raise InputError(path, "Undula replaces this file when the eigenworms change", remedy)
    return read_eigenworms(path, origin=f"the file {path.name}")


def _regions(
    path: Path, entries: Sequence[Entry], doubt: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Return the shapes by recording. For each name, the most particular rows hold."""
    shapes = read_regions(path)
    meant = recordings_called(path, {each.file: each.line for each in shapes if each.file}, entries)
    if idle := [file for file, found in meant.items() if not found]:
        doubt(f"{path.name} names files that are not in this study: {some_of(idle)}.")
    found: dict[tuple[str, str], dict[int, list[Shape]]] = defaultdict(lambda: defaultdict(list))
    for shape in shapes:
        for distance, id in meant[shape.file] if shape.file else [(0, "")]:
            found[id, shape.name][distance].append(shape)
    regions = []
    for (id, name), by_distance in found.items():
        own = by_distance[min(by_distance)]
        if len(own) > 1 and (name == LAWN or any(each.kind == "none" for each in own)):
            cause = f"rows {own[0].line} and {own[1].line} both describe `{name}`"
            raise InputError(path, cause, "Keep one of them, or give each its `file`")
        regions += [
            {"recording": id, "name": name, "shape": each.kind, "numbers": each.numbers}
            for each in own
        ]
    return regions
