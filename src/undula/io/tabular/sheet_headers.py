"""What the headers of a study sheet mean, however they are worded."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.cells import Cells
from undula.io.tabular.column_roles import columns_meaning
from undula.model.plates import IN_PICTURE

COLUMNS = (
    "file", "recording", "strain", "treatment", "dose", "age", "day", "plate", "worm", "well",
    "stimuli", "fps", "um_per_px", "ventral_side",
)  # fmt: skip
"""The columns that have a meaning."""

LABELS = ("strain", "treatment", "dose", "age", "day", "plate", "worm", "well")
"""Those of them that describe the design, and for which other headers may stand."""

_OPTIONAL = ("part", "phase", "rotation", "plate_map", IN_PICTURE)
_SPELLINGS = {letters(name): name for name in (*COLUMNS, *_OPTIONAL)} | {
    "rotationdeg": "rotation",
    "rotationdegrees": "rotation",
    "filename": "file",
    "files": "file",
    "framerate": "fps",
    "umpx": "um_per_px",
    "umpixel": "um_per_px",
    "umperpixel": "um_per_px",
    "micronsperpixel": "um_per_px",
    "stimulis": "stimuli",
    "stimulisec": "stimuli",
    "stimuliseconds": "stimuli",
}
_FILE_HEADER = re.compile(
    r"(video|movie|film|clip|recording|avi|mp4|tiff?|raw)+(file|filename|path|filepath)"
    r"|clip|film|videos|movies|fullpath"
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0}
_MICROMETRES = {"nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4}
_LENGTH = "(?P<unit>nm|um|mm|cm)"
_TIME = f"(?P<unit>{'|'.join(_SECONDS)})"
# Each pattern is for a header as `_words` gives it, and says whether its numbers are inverted.
_CALIBRATIONS = (
    ("fps", r"\bfps\b|\bframe ?rate\b|\bframes? per (s|sec|second)\b", False),
    ("fps", r"^((acquisition|sampling|capture|recording|imaging|camera|video) )rate( hz)?$", False),
    ("fps", rf"\b(frame (interval|time|period)|time between frames) (in )?{_TIME}$", True),
    ("fps", rf"\b{_TIME} per frame\b", True),
    ("um_per_px", rf"\b{_LENGTH} (per )?px\b", False),
    ("um_per_px", rf"^(?!.*\b(camera|sensor)\b).*\bpx ?(size|width) (in )?{_LENGTH}$", False),
    ("um_per_px", rf"\bpx per {_LENGTH}\b", True),
)
_WITHOUT_UNIT = re.compile(r"scale|px ?size|calibration|frame interval")


class Conversion(NamedTuple):
    """How a column's numbers, such as pixels per millimetre, become `fps` or `um_per_px`."""

    factor: float = 1.0
    is_inverse: bool = False

    def from_typed(self, number: float) -> float:
        """Return a typed number in Undula's unit."""
        return self.factor / number if self.is_inverse else self.factor * number

    def to_typed(self, number: float) -> float:
        """Undo `from_typed`."""
        return self.factor / number if self.is_inverse else number / self.factor


class Header:
    """The columns of a sheet.

    Attributes
    ----------
    conversions
        For `fps` and `um_per_px`, if their columns are in another unit.
    synonyms
        For each label that has a meaning and no column of its name, the column that stands for it.
    without_unit
        Columns that seem to give the scale or the rate, but not in what unit.
    is_of_tierpsytools
        Whether the files are under `imgstore_name`, as in the metadata that tierpsytools compiles.
    """

    def __init__(self, sheet: Cells) -> None:
        typed, *body = sheet.rows[sheet.header :]
        # An empty column, as in a template, leaves its meaning to one that was added beside it.
        filled = {index for row in body for index, cell in enumerate(row) if cell.strip()}
        cells = [cell for index, cell in enumerate(typed) if index in filled or not filled]
        self._names = {
            letters(cell): own for cell in cells if (own := _SPELLINGS.get(letters(cell)))
        }
        self.conversions: dict[str, Conversion] = {}
        others = [tidy(cell) for cell in cells if letters(cell) not in self._names]
        if "file" not in self._names.values():
            files = [cell for cell in others if _FILE_HEADER.fullmatch(letters(cell))]
            files += [cell for cell in columns_meaning("recording", others) if names_files(cell)]
            self._names[letters(files[0]) if files else "recording"] = "file"
        self.is_of_tierpsytools = self._names.get("imgstorename") == "file"
        for cell in others:
            for name, conversion in calibrations_in(cell):
                if name not in self._names.values():
                    self._names[letters(cell)], self.conversions[name] = name, conversion
        labels = [cell for cell in others if letters(cell) not in self._names]
        self.without_unit = [cell for cell in labels if _WITHOUT_UNIT.fullmatch(_words(cell))]
        self.synonyms = {
            name: alike[0]
            for name in LABELS
            if name not in self._names.values() and (alike := columns_meaning(name, labels))
        }
        for key in map(letters, typed):
            if key not in self._names and (own := _SPELLINGS.get(key)):
                self._names[key] = f"{own} (empty)" if own in self._names.values() else own

    def name_of(self, cell: str) -> str:
        """Return the name of the column that has this header."""
        return self._names.get(letters(cell), tidy(cell))


def calibrations_in(cell: str) -> Iterator[tuple[str, Conversion]]:
    """Yield `fps` or `um_per_px` if a header may stand for it, with how its numbers convert."""
    for name, pattern, is_inverse in _CALIBRATIONS:
        if found := re.search(pattern, _words(cell)):
            unit = found.groupdict().get("unit", "")
            factor = 1 / _SECONDS.get(unit, 1) if name == "fps" else _MICROMETRES[unit]
            yield name, Conversion(factor, is_inverse)


def is_file_header(cell: str) -> bool:
    """Return whether a header is a spelling of ``file``."""
    return _SPELLINGS.get(letters(cell)) == "file"


def names_files(cell: str) -> bool:
    """Return whether a header may be that of the column of files."""
    is_synonym = bool(columns_meaning("recording", [cell]))
    return is_synonym or bool(_FILE_HEADER.fullmatch(letters(cell)))


def _words(cell: str) -> str:
    """Return a header as plain words, with one spelling for each unit."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", cell).casefold().replace("μ", "u")
    text = " ".join(re.findall(r"[^\W_]+", text.replace("/", " per ")))
    text = re.sub(r"\bpix(els?)?(?=\b|size)", "px", text)
    text = re.sub(r"\b(microns?|micromet(er|re)s?)\b", "um", text)
    return re.sub(r"\bmillimet(er|re)s?\b", "mm", text)
