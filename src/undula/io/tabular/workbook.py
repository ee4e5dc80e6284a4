"""The sheets of a workbook, as rows of text."""

import datetime
import re
import zipfile
from pathlib import Path

from undula.io.archives import ZIP_DAMAGE
from undula.model.errors import InputError

MAX_BYTES = 400_000_000
MAX_CELLS = 10_000_000

_WITHOUT_VALUE = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")


def worksheets(path: Path) -> dict[str, list[list[str]]]:
    """Return each sheet's rows by its name, with numbers as stored and merged rows filled in."""
    # Imported here, so that all else works where this library does not load, as under Wine.
    from python_calamine import CalamineError, CalamineWorkbook

    if path.suffix.lower() in (".ods", ".numbers"):  # merged labels of .ods would be read as empty
        raise InputError(path, "this kind of spreadsheet cannot be read", "Save it as .xlsx")
    try:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        # Given a file, not a path, it goes by the content and not by the suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except (*ZIP_DAMAGE, CalamineError) as error:
        if "Cell limit" in str(error):
            raise _too_large(path) from None
        cause = f"it cannot be read as a workbook ({error})"
        raise InputError(path, cause, "Save it again as .xlsx, without a password") from None
    if sum((each.end[0] + 1) * (each.end[1] + 1) for each in sheets if each.end) > MAX_CELLS:
        raise _too_large(path)
    tables = {}
    for name, sheet in zip(names, sheets, strict=True):
        cells = sheet.to_python(skip_empty_area=False)
        rows = [[_text(cell) for cell in row] for row in cells]
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            # Beside a row's letter the cells are wells. Elsewhere a wide cell is a title.
            before = [cell for row in rows[top : top + 1] for cell in row[:left]]
            if any(len(cell) == 1 and cell.isalpha() for cell in before):
                for row in rows[top : bottom + 1]:
                    row[left : right + 1] = rows[top][left : left + 1] * (right + 1 - left)
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        tables[name] = rows
    return tables


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _check_archive(path: Path) -> None:
    """Refuse a huge workbook, and formulas without a saved value, which would be read as empty."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise _too_large(path)
        for name in archive.namelist():
            xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
            for found in _WITHOUT_VALUE.finditer(xml):
                cell = xml[xml.rfind(b"<c ", 0, found.start()) : found.start()]
                address = re.search(rb'r="(\w+)"', cell)
                if address and b't="str"' not in cell:
                    cause = f"cell {address[1].decode()} has a formula that was never calculated"
                    raise InputError(path, cause, "Open it in a spreadsheet program, and save it")


def _too_large(path: Path) -> InputError:
    cause = f"it unpacks to over {MAX_BYTES // 10**6} MB or {MAX_CELLS:,} cells"
    return InputError(path, cause, "Delete unused rows and columns, or save it as CSV")
