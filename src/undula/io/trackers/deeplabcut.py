"""DeepLabCut's analysis files, of one animal or several, as CSV or HDF5."""

import pickletools
from pathlib import Path

import numpy as np

from undula.io.names import is_before_tracking
from undula.io.trackers.csv_input import header_test, open_csv
from undula.io.trackers.file_format import HDF5_SUFFIXES, TABLE_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import Hdf5Input, opened
from undula.io.trackers.keypoints import from_keypoints
from undula.io.trackers.tracks_file import TracksFile, frame_numbers, track_numbers
from undula.model.errors import InputError
from undula.model.wording import some_of

MIN_LIKELIHOOD = 0.6
"""DeepLabCut's default ``pcutoff``."""

_AXES = ("x", "y", "z", "likelihood")
_GROUPS = ("df_with_missing", "tracks", "df")

Label = tuple[str, ...]
"""Scorer, perhaps the individual, body part, and ``x``, ``y`` or ``likelihood``."""


def _is_header(names: list[str]) -> bool:
    """Return whether a row is the first of DeepLabCut's header."""
    return len(names) > 2 and "scorer" in names


def _table_group(file: Hdf5Input) -> str | None:
    """Return where an HDF5 file keeps DeepLabCut's table, if it has one."""
    return next((name for name in _GROUPS if file.attribute(name, "pandas_type")), None)


def read_deeplabcut_csv(path: Path) -> TracksFile:
    """Read the CSV form."""
    table = open_csv(path, _is_header)
    assert table is not None
    lines = [[cell.strip() for cell in row] for row in table.grid.head[table.header :]]
    index = table.names.index("scorer")
    titles = ["".join(row[index : index + 1]).lower() for row in lines]
    if "coords" not in titles:
        raise InputError(path, "its header has no row named coords", "Export it again")
    count = titles.index("coords") + 1
    columns = enumerate(zip(*filter(any, lines[:count]), strict=False))
    labels = {column: label for column, label in columns if label[-1].lower() in _AXES}
    _check_analysis(path, list(labels.values()))
    values = table.body(header_rows=count).numbers([index, *labels])
    return _tracks(path, list(labels.values()), values[:, 0], values[:, 1:])


def read_deeplabcut_hdf5(path: Path) -> TracksFile:
    """Read the HDF5 form, in either of pandas' layouts."""
    with opened(path) as file:
        group = _table_group(file)
        if f"{group}/table" in file:
            rows = file[f"{group}/table"]
            frames, values = rows["index"], rows["values_block_0"]
            words = _words(file.dataset(f"{group}/table").attrs["values_block_0_kind"])
            labels = [tuple(each) for each in np.reshape(words, (values.shape[1], -1)).tolist()]
        else:
            items = f"{group}/block0_items"
            levels = [
                np.array(file.texts(f"{items}_level{level}"))[file.column(f"{items}_label{level}")]
                for level in range(file.attribute(str(group), "block0_items_nlevels"))
            ]
            labels = list(zip(*(level.tolist() for level in levels), strict=True))
            _check_analysis(path, labels)
            frames, values = file[f"{group}/axis1"], file[f"{group}/block0_values"]
        _check_analysis(path, labels)
        return _tracks(path, labels, frames, values)


def _words(stream: bytes) -> list[str]:
    """Return a pickle's strings and numbers as text. It is split into tokens, never loaded."""
    words: list[str] = []
    memo: dict[object, str] = {}
    after_word = False
    for code, argument, _ in pickletools.genops(bytes(stream)):
        is_word = any(kind in code.name for kind in ("UNICODE", "STRING", "INT", "LONG", "FLOAT"))
        is_word = is_word and not code.name.endswith(("PUT", "GET"))
        if is_word:
            words.append(str(argument))
        elif code.name.endswith("PUT") and after_word:
            memo[argument] = words[-1]
        elif code.name.endswith("GET") and argument in memo:
            words.append(memo[argument])
        after_word = is_word
    return words


def _check_analysis(path: Path, labels: list[Label]) -> None:
    axes = {label[-1].lower() for label in labels}
    if axes != {"x", "y", "likelihood"} or len(labels[0]) not in (3, 4):
        raise InputError(
            path,
            f"its coordinates are {some_of(sorted(axes)) or 'missing'}, not x, y and likelihood",
            "Give the file that DeepLabCut's analysis of a video writes, not labels or 3D poses",
        )


def _tracks(path: Path, labels: list[Label], frames: np.ndarray, values: np.ndarray) -> TracksFile:
    column_of = {
        (label[1] if len(label) == 4 else "", label[-2], label[-1].lower()): column
        for column, label in enumerate(labels)
    }
    # Landmarks that belong to no animal are filed under the individual "single".
    animals = [name for name in dict.fromkeys(key[0] for key in column_of) if name != "single"]
    parts = list(dict.fromkeys(part for animal, part, _ in column_of if animal != "single"))
    if len(animals) * len(parts) * 3 != sum(key[0] != "single" for key in column_of) or not parts:
        raise InputError(path, "some body parts lack a column", "Export it again")
    columns = [
        [[column_of[animal, part, axis] for axis in ("x", "y", "likelihood")] for part in parts]
        for animal in animals
    ]
    poses = values[:, columns].reshape(-1, len(parts), 3)
    numbers, notes = track_numbers(animals)
    if len(animals) > 1 and is_before_tracking(path.name):
        notes.append(
            "By its name, DeepLabCut wrote this file before tracking, so its animals may change "
            "places between frames. Give the file that ends in _el, _bx or _sk."
        )
    return from_keypoints(
        path,
        names=parts,
        points=poses[..., :2],
        track=np.tile(numbers, len(frames)),
        frame=np.repeat(frame_numbers(path, frames), len(animals)),
        trusted=poses[..., 2] >= MIN_LIKELIHOOD,
        notes=notes,
    )


def _is_hdf5(path: Path) -> bool:
    with opened(path) as file:
        return _table_group(file) is not None


CSV = FileFormat("DeepLabCut table", TABLE_SUFFIXES, header_test(_is_header), read_deeplabcut_csv)
HDF5 = FileFormat("DeepLabCut file", HDF5_SUFFIXES, _is_hdf5, read_deeplabcut_hdf5)
