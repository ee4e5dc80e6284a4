"""A rig's TOML file, and the file of its calibration beside it."""

import tomllib
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import tomli_w

from undula.io.atomic import write_bytes
from undula.io.text import decoded
from undula.live import drivers
from undula.live.geometry import Geometry, Limits
from undula.live.rig import Rig
from undula.live.servo import Control
from undula.live.simulated import Simulation
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.wording import nearest

DRIVERS: dict[str, dict[str, type]] = {
    "camera": {"micromanager": drivers.MicroManagerCamera, "opencv": drivers.OpenCVCamera},
    "stage": {
        "micromanager": drivers.MicroManagerStage,
        "mp285": drivers.MP285,
        "grbl": drivers.Grbl,
        "zaber": drivers.Zaber,
    },
    "light": {"micromanager": drivers.MicroManagerShutter, "serial": drivers.SerialLight},
}
_COMMON_TABLES = ("limits", "control", "calibration")
_TABLES = (*DRIVERS, "micromanager", "simulation", *_COMMON_TABLES)
_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    bool: "true or false",
}
_MAX_BYTES = 100_000

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class _Manager:
    config: str


def calibration_path(rig: Path) -> Path:
    """Return where the calibration of a rig's file is saved."""
    return rig.with_name(f"{rig.stem}.calibration.toml")


def write_calibration(rig: Path, geometry: Geometry) -> Path:
    """Save a calibration beside a rig's file, and return where."""
    write_bytes(calibration_path(rig), tomli_w.dumps({"calibration": asdict(geometry)}).encode())
    return calibration_path(rig)


def read_rig(
    path: PathLike, *, duration_s: float = 180.0, simulation: dict[str, Any] | None = None
) -> Rig:
    """Read a rig's file. No device is opened.

    Parameters
    ----------
    duration_s, simulation
        For a simulated rig: the length of the run, and settings in config_path of the file's.

    Returns
    -------
    Rig
        With its calibration, if one is in the file or was saved beside it.
    """
    file = _File(Path(path).expanduser())
    tables = file.tables
    if "simulation" in tables:
        if real := [name for name in tables if name not in ("simulation", *_COMMON_TABLES)]:
            raise file.error(f"it has both [simulation] and [{real[0]}]", "Remove one of them")
        rig = replace(file.settings("simulation", Simulation), **simulation or {}).rig(duration_s)
        if "limits" in tables:
            rig = replace(rig, limits=file.settings("limits", Limits))
    elif simulation:
        raise UndulaError("--seed and --fast are for simulated rigs. Leave them out.")
    else:
        rig = _real_rig(file)
    saved = calibration_path(file.path)
    source = _File(saved) if "calibration" not in tables and saved.exists() else file
    if "calibration" in source.tables:
        rig = replace(rig, calibration=source.settings("calibration", Geometry))
    return replace(rig, control=file.settings("control", Control), path=file.path)


def _real_rig(file: "_File") -> Rig:
    manager, devices = None, dict[str, Any]()
    if "micromanager" in file.tables:
        config = file.settings("micromanager", _Manager).config
        config_path = file.path.parent / Path(config).expanduser()
        if config != "demo" and not config_path.is_file():
            raise file.error(
                f"there is no file {config_path}", "Correct config under [micromanager]"
            )
        manager = drivers.MicroManager(config if config == "demo" else config_path)
    for role, choices in DRIVERS.items():
        if role == "light" and role not in file.tables:
            continue
        name = file.tables.get(role, {}).pop("driver", "")
        driver = "".join(filter(str.isalnum, str(name).lower()))
        if driver not in choices:
            cause = f"the driver under [{role}] is {name!r}" if name else f"[{role}] has no driver"
            raise file.error(cause, f"Give driver = {' or '.join(map(_quoted, choices))}")
        if driver == "micromanager" and manager is None:
            raise file.error("it has no [micromanager]", "Add that, with config = 'its.cfg'")
        given = {"manager": manager} if driver == "micromanager" else {}
        devices[role] = file.settings(role, choices[driver], **given)
    if "limits" not in file.tables:
        raise file.error(
            "it has no [limits], without which no stage is moved",
            "Add them in the stage's micrometres, as x_um = [-10000, 10000] and y_um = [...]",
        )
    limits, park = file.settings("limits", Limits), getattr(devices["stage"], "home_then_um", None)
    if park is not None and tuple(limits.clip(park)) != park:
        raise file.error("home_then_um lies outside the [limits]", "Correct one of them")
    return Rig(**devices, limits=limits)


def _quoted(text: object) -> str:
    return f'"{text}"'


class _File:
    """The tables of a TOML file. Letter case does not matter in their names and keys."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise self.error("there is no such file", "Give a rig's .toml file, or simulated")
        text = decoded(path.read_bytes()) if path.stat().st_size <= _MAX_BYTES else None
        if text is None:
            raise self.error("it is not a small text file", "Give a rig's .toml file")
        try:
            content = tomllib.loads(str(text))
        except tomllib.TOMLDecodeError as error:
            raise self.error(
                f"it is not TOML ({error})",
                "Put text in straight quotes, single ones if it has a backslash, and write "
                "numbers with a decimal point and no unit",
            ) from None
        self.tables: dict[str, dict[str, Any]] = self._normalised(content)
        for name, table in self.tables.items():
            if not isinstance(table, dict):
                raise self.error(f"{name} is under no heading", "Put it under one, such as [stage]")
            if name not in _TABLES:
                raise self.error(
                    f"[{name}] is unknown", f"The nearest are {nearest(name, _TABLES)}"
                )
            self.tables[name] = self._normalised(table)

    def _normalised(self, table: dict[str, Any]) -> dict[str, Any]:
        normalised = {name.lower().replace("-", "_"): value for name, value in table.items()}
        if len(normalised) < len(table):
            raise self.error("it gives a name twice, in two spellings", "Keep one of them")
        return normalised

    def error(self, cause: str, remedy: str) -> InputError:
        return InputError(self.path, cause, remedy)

    def settings(self, name: str, kind: type[Settings], **given: Any) -> Settings:
        """Return a dataclass made of one table, which has a key for each field."""
        table, types = self.tables.get(name, {}), get_type_hints(kind)
        known = {each.name: each for each in fields(kind) if each.name not in given}  # type: ignore[arg-type]
        for key, value in table.items():
            if key not in known:
                raise self.error(f"[{name}] has no setting {key}", f"It has {', '.join(known)}")
            if (typed := _convert(value, types[key])) is None:
                cause = f"{key} under [{name}] is {value!r}"
                raise self.error(cause, f"Give {_described(types[key])}")
            given[key] = typed
        for key, field in known.items():
            if field.default is MISSING and key not in given:
                raise self.error(f"[{name}] lacks {key}", f"Give {_described(types[key])}")
        try:
            return kind(**given)
        except UndulaError as error:
            cause, _, remedy = str(error).removesuffix(".").partition("; ")
            raise self.error(f"under [{name}], {cause}", remedy[:1].upper() + remedy[1:]) from None


def _convert(value: Any, kind: Any) -> Any:
    """Return a value as this type; None if it is not one."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return next((typed for part in parts if (typed := _convert(value, part)) is not None), None)
    if origin is Literal:
        return str(value).lower() if str(value).lower() in parts else None
    if origin is tuple:
        if not isinstance(value, list) or len(value) != len(parts):
            return None
        typed = tuple(map(_convert, value, parts))
        return None if None in typed else typed
    is_convertible = type(value) is kind or (kind is float and type(value) is int)
    return kind(value) if is_convertible else None


def _described(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_described(part) for part in parts if part is not type(None))
    if origin is Literal:
        return " or ".join(map(_quoted, parts))
    return f"two {_TYPE_NAMES[parts[0]][2:]}s in brackets" if origin is tuple else _TYPE_NAMES[kind]
