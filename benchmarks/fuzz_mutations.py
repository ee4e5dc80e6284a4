"""Ways to spoil a file that keep most of its structure, so that a parser gets far into it."""

import copy
import io
import json
import math
import re
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import h5py
import numpy as np
import scipy.io
import tomli_w
import yaml

NUMBERS = [0, 1, -1, 2, 0.5, -0.5, 49, 1e-300, 1e308, -1e308, 10**7, 2**31, 2**63 - 1, 10**30]
NUMBERS += [math.nan, math.inf, -math.inf]
WORDS = [
    "", " ", "x", "NA", "nan", "inf", "-inf", "1e999", "-1", "0", "1,5", "1.234", "1-2", "True",
    "9" * 30, "9" * 5000, "_" * 20_000, "é", "²", "٣", "\0", '"', "\n", "=1+1", "~x", "Total", "..",
]  # fmt: skip
VALUES = [*NUMBERS, "", "x", "\0", None, True, [], {}, [[]], [None], ["x"], [[1, 2], [3]], {"x": 1}]


def mutate(path: Path, random: Random) -> str:
    """Change a file in one way, and say how."""
    change = _BY_SUFFIX.get(path.suffix, _bytes) if random.random() < 0.85 else _bytes
    return change(path, random)


def _bytes(path: Path, random: Random) -> str:
    content = bytearray(path.read_bytes())
    # Headers are at the start, and indexes at the end.
    size = len(content)
    near = min(random.randrange(size), random.randrange(size), random.choice([64, 512, size]))
    place = random.choice([random.randint(0, near), near, size - 1 - near]) % size
    how = random.choice(["cut", "drop", "repeat", "flip", "flip", "field", "field", "field"])
    if how == "cut":
        del content[place:]
    elif how in ("drop", "repeat"):
        span = slice(place, place + random.choice([1, 4, 64]))
        content[span] = content[span] * 2 * (how == "repeat")
    elif how == "flip":
        content[place] ^= 1 << random.randrange(8)
    else:
        value = random.choice([0, 1, 30_000, 10**7, 2**31 - 1, 2**32 - 1])
        content[place : place + 4] = value.to_bytes(4, random.choice(["big", "little"]))
    path.write_bytes(content)
    return f"{how} at byte {place}"


def _table(path: Path, random: Random) -> str:
    rows = [line.split(",") for line in path.read_text("utf-8-sig").splitlines()]
    row = random.choice([random.randrange(min(4, len(rows))), random.randrange(len(rows))])
    width = len(rows[row])
    column = random.choice([random.randrange(min(4, width)), random.randrange(width)])
    word = random.choice([*WORDS, *map(str, NUMBERS), random.choice(random.choice(rows))])
    times = random.choice([0, 2])
    how = random.choice(["cell", "cell", "column", "row", "columns", "end", "line"])
    if how == "cell":
        rows[row][column] = word
    elif how == "column":
        for each in rows[row + 1 :]:
            each[column : column + 1] = [word]
    elif how == "row":
        rows[row : row + 1] *= times
    elif how == "columns":
        for each in rows:
            each[column : column + 1] *= times
    elif how == "end":
        del rows[row + 1 :]
    else:
        rows[row] = [word] * random.choice([1, width, 2 * width])
    path.write_text("".join(",".join(each) + "\n" for each in rows), "utf-8")
    return f"{how} {row},{column} x{times} {word[:12]!r}"


def _changed_tree(tree: Any, random: Random) -> tuple[Any, str]:
    """Return nested lists and dictionaries with one value changed, and where."""
    parent = root = [tree]
    key, trail = 0, []
    while isinstance(own := parent[key], dict | list) and own and random.random() < 0.92:
        if trail and isinstance(own, list) and random.random() < 0.3:
            break
        parent, key = own, random.choice([*own] if isinstance(own, dict) else range(len(own)))
        trail.append(str(key))
    own, other = parent[key], copy.deepcopy(random.choice(VALUES))
    how = random.choice(["set", "set", "set", "delete", "wrap", "double", "halve", "fill", "sign"])
    if how == "delete" and trail:
        del parent[key]
    elif isinstance(own, np.ndarray) and own.dtype.kind in "fiu":
        parent[key], how = _changed_array(own, random)
    elif how == "wrap":
        parent[key] = [own]
    elif how == "sign" and isinstance(own, int | float):
        parent[key] = -own
    elif how in ("double", "halve", "fill") and isinstance(own, list):
        changes = {"double": own * 2, "halve": own[: len(own) // 2], "fill": [other] * len(own)}
        parent[key] = changes[how]
    else:
        parent[key], how = other, "set"
    return root[0], f"{how} {'/'.join(trail)} {other!r}"


def _json(path: Path, random: Random) -> str:
    tree, how = _changed_tree(json.loads(path.read_bytes()), random)
    path.write_text(json.dumps(tree))
    return how


def _json_lines(path: Path, random: Random) -> str:
    lines = path.read_text().splitlines()
    place = random.randrange(len(lines))
    tree, how = _changed_tree(json.loads(lines[place]), random)
    lines[place] = json.dumps(tree)
    path.write_text("\n".join(lines))
    return f"line {place}: {how}"


def _toml(path: Path, random: Random) -> str:
    while True:  # TOML has no null, and its root is a table
        tree, how = _changed_tree(tomllib.loads(path.read_text("utf-8")), random)
        if isinstance(tree, dict) and "None" not in how:
            path.write_text(tomli_w.dumps(tree), "utf-8")
            return how


def _yaml(path: Path, random: Random) -> str:
    tree, how = _changed_tree(yaml.safe_load(path.read_text()), random)
    path.write_text(yaml.safe_dump(tree))
    return how


def _matlab(path: Path, random: Random) -> str:
    content = scipy.io.loadmat(path, simplify_cells=True)
    name = random.choice(["worm", "info"])
    while True:
        tree, how = _changed_tree(copy.deepcopy(content[name]), random)
        if not re.search(r"None|\[3\]|0{30}", how):  # which MATLAB cannot hold
            scipy.io.savemat(path, {"worm": content["worm"], "info": content["info"], name: tree})
            return how


def _changed_array(array: np.ndarray, random: Random) -> tuple[np.ndarray, str]:
    if array.dtype.names and array.ndim == 1 and random.random() < 0.85:
        columns = {name: array[name] for name in array.dtype.names}
        name = random.choice(list(columns))
        own, how = _changed_array(columns.pop(name), random)
        if own.shape[:1] == array.shape or not columns:
            columns[name] = np.resize(own, array.shape + own.shape[1:])
        kinds = [(key, each.dtype, each.shape[1:]) for key, each in columns.items()]
        return np.rec.fromarrays(list(columns.values()), kinds), f"{name}: {how}"
    rows, number = np.atleast_1d(array), random.choice(NUMBERS)
    changes = {
        "empty": rows[:0],
        "one row": rows[:1],
        "half": rows[: len(rows) // 2],
        "doubled": np.concatenate([rows, rows]),
        "reversed": rows[::-1],
        "flat": rows.ravel(),
        "nested": rows[..., None],
        "turned": rows.T,
        "narrow": rows[..., :1],
        "scalar": np.array(number, float),
        "text": np.full(array.shape, b"x"),
    }
    if array.dtype.kind in "fiub" and array.size and random.random() < 0.6:
        fits = array.dtype.kind in "iu" and isinstance(number, int) and number < 2**63
        values = array.astype(np.int64 if fits else float)
        spot = values.copy()
        spot.flat[random.randrange(spot.size)] = number
        changes = {"one value": spot, "all": np.full_like(values, number), "negated": -values}
        kind = random.choice(["u1", "i1", "f2", "c8", "?", ">f8"])
        changes[kind] = array.astype(kind)
    how = random.choice(list(changes))
    return np.asarray(changes[how]), f"{how} {number}"


def _hdf5(path: Path, random: Random) -> str:
    with h5py.File(path, "r+") as file:
        names = ["/"]
        file.visit(names.append)
        name = random.choice(names)
        node, attributes = file[name], dict(file[name].attrs)
        if name == "/" or (attributes and random.random() < 0.4):
            key = random.choice([*attributes] or ["format"])
            value = random.choice([*NUMBERS[:10], math.nan, "x", b"", [1, 2], ["a", "b"], None])
            node.attrs.pop(key, None)
            node.attrs.update({} if value is None else {key: value})
            return f"{name}@{key} = {value!r}"
        old = node[()] if isinstance(node, h5py.Dataset) else np.arange(3)
        del file[name]
        how = random.choice(["delete", "group", "vast", "null", *["change"] * 12])
        if how == "group":
            file.create_group(name)
        elif how == "vast":
            shape = (random.choice([10**6, 10**9, 10**13]), *np.shape(old)[1:])
            file.create_dataset(name, shape, np.asarray(old).dtype, chunks=True)
        elif how == "null":
            file[name] = h5py.Empty("f8")
        elif how == "change" and isinstance(old, bytes) and old[:1] in b"[{":
            tree, how = _changed_tree(json.loads(old), random)
            file[name] = json.dumps(tree)
        elif how == "change":
            file[name], how = _changed_array(np.asarray(old), random)
        if name in file:
            file[name].attrs.update(attributes)
        return f"{name}: {how}"


def _npy(path: Path, random: Random) -> str:
    array, how = _changed_array(np.load(path), random)
    header = np.lib.format.header_data_from_array_1_0(array := np.ascontiguousarray(array))
    if random.random() < 0.15:
        header["shape"], how = (10**11,), "vast"
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.write(array.tobytes())
    return how


def _markup(path: Path, random: Random) -> str:
    """Change the text of an element or an attribute, or remove or repeat a tag."""
    text = path.read_text("utf-8")
    found = random.choice([*re.finditer(r'(?<=>)[^<>]+|(?<==")[^"]*', text)] or [None])
    word = random.choice([*WORDS, *map(str, NUMBERS), "A1:XFD1048576", "XFD1048576", "s", "d"])
    if not found or random.random() < 0.2:
        found = random.choice([*re.finditer(r"(?s)<(?=([\w:]+)).*?(/>|</\1>)", text)])
        word = found[0] * random.choice([0, 2])
    path.write_text(text[: found.start()] + word + text[found.end() :], "utf-8")
    return f"{text[max(found.start() - 12, 0) : found.end()][:40]!r} to {word[:16]!r}"


def _archive(path: Path, random: Random) -> str:
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([*members, *[each for each in members if "sheet1" in each] * 6])
    if random.random() < 0.1:
        del members[name]
        how = "delete"
    else:
        inner = path.with_name(f"member{Path(name).suffix}")
        inner.write_bytes(members[name])
        how, members[name] = mutate(inner, random), inner.read_bytes()
        inner.unlink()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, content in members.items():
            archive.writestr(zipfile.ZipInfo(each), content, zipfile.ZIP_DEFLATED)
    return f"{name}: {how}"


def _tiff(path: Path, random: Random) -> str:
    import tifffile

    def fields(tiff: tifffile.TiffFile) -> Iterator[tuple[str, int]]:
        for page in tiff.pages:
            for tag in page.aspage().tags:
                for part, shift in (("code", 0), ("type", 2), ("count", 4), ("value", 8)):
                    yield f"{tag.name} {part}", tag.offset + shift

    content = bytearray(path.read_bytes())
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        name, place = random.choice(list(fields(tiff)))
    if random.random() < 0.3:
        found = random.choice([*re.finditer(rb'(?<=\w=)"?([\w.]+)', content)])
        word = random.choice([b"0", b"x", b"-1", b"9" * 12, b"nan", b"inf", b".5"])
        content[found.start(1) : found.end(1)] = word.ljust(len(found[1]))[: len(found[1])]
        name = f"{content[found.start() - 12 : found.end()]!r}"
    else:
        value, size = random.choice([0, 1, 2, 3, 5, 7, 11, 12, 300, 30_000, 65_535]), 2
        if name.endswith("value") and random.random() < 0.4:
            value, size = random.choice([10**6, 2**31, 2**32 - 1]), 4
        content[place : place + size] = value.to_bytes(size, "little")
        name += f" = {value}"
    path.write_bytes(content)
    return name


_BY_SUFFIX = {
    ".csv": _table, ".txt": _table, ".json": _json, ".wcon": _json, ".jsonl": _json_lines,
    ".toml": _toml, ".yaml": _yaml, ".mat": _matlab, ".h5": _hdf5, ".hdf5": _hdf5, ".npy": _npy,
    ".xml": _markup, ".rels": _markup, ".zip": _archive, ".npz": _archive, ".xlsx": _archive,
    ".tif": _tiff,
}  # fmt: skip
