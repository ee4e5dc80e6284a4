"""The table of labels of an open study, kept the same as its sheet on disk."""

import secrets
import shutil
from collections import deque
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from threading import RLock

from undula.app.labels.sheet import content_of, sheets_in, table_of
from undula.app.labels.table import MAX_COLUMNS, Table
from undula.app.study import Study
from undula.io.atomic import replacing, stamp_of, write_bytes
from undula.io.tabular.sheet import Sheet
from undula.model.errors import InputError, UndulaError
from undula.study.fingerprints import file_hash

_UNDO_STEPS = 100
_UNDO_WELLS = 1_000_000


class LabelStore:
    """Reads the sheet in force whenever it has changed, and writes each change at once.

    Hold `lock` from `refresh` until the change is saved.

    Attributes
    ----------
    version
        Changes with the table. A page sends it back, to show that it has seen the latest one.
    source
        The sheet that the table was read from, if any.
    error
        Why that sheet cannot be read. The table is then empty.
    notes
        Remarks on how it was read.
    other_sheets
        The sheets that lie with the recordings.
    """

    def __init__(self) -> None:
        self.lock = RLock()
        self.table = Table((), (), ())
        self.version = ""
        self.source: Path | None = None
        self.error: InputError | None = None
        self.notes: list[str] = []
        self.other_sheets: list[Path] = []
        self.earlier: deque[Table] = deque(maxlen=_UNDO_STEPS)
        self.later: deque[Table] = deque()
        self._state: dict[Path, object] = {}
        self._content = b""

    def refresh(self, study: Study) -> None:
        """Read the sheet again if it, or the recordings, may have changed."""
        if self._state == (before := self._state_of(study)):
            return
        self.error = None
        try:
            sheet = study.read_sheet()
            table, self.notes = table_of(study, sheet)
            self.source = sheet.path if sheet else None
            content = content_of(table)
        except InputError as error:
            self.error, self.source, self.notes = error, Path(error.source), []
            table, content = table_of(study, None)[0], b""
        # A file that changed while it was read is read again next time.
        self._state = {key: before.get(key, now) for key, now in self._state_of(study).items()}
        self.other_sheets = sheets_in(study)
        names = [[row.name for row in each.rows] for each in (table, self.table)]
        # A run touches the files without changing a label, and should not cost the undo steps.
        if content != self._content or names[0] != names[1] or not self.version:
            self.earlier.clear()
            self.later.clear()
            self.table, self._content, self.version = table, content, secrets.token_hex(8)

    def _state_of(self, study: Study) -> dict[Path, object]:
        others = sorted({*study.folder.glob("*.csv"), *study.folder.glob("*.xls*")})
        files = (study.sheet, study.store.settings, self.source or study.sheet, *others)
        return {study.folder: study.found, **{file: stamp_of(file) for file in files}}

    def change(self, study: Study, table: Table) -> None:
        """Save a new table, as one step that can be undone."""
        before = self.table
        self._save(study, table)
        self.earlier.append(before)
        self.later.clear()
        # Tables share the rows that did not change, so only steps that change many are costly.
        while len(self.earlier) > 1 and _wells_in(self.earlier) > _UNDO_WELLS:
            self.earlier.popleft()

    def undo(self, study: Study) -> None:
        """Go back one step, if there is one."""
        self._step(study, self.earlier, self.later)

    def redo(self, study: Study) -> None:
        """Make the change that was last undone, if there is one."""
        self._step(study, self.later, self.earlier)

    def _step(self, study: Study, origin: deque[Table], target: deque[Table]) -> None:
        if origin:
            before = self.table
            self._save(study, origin[-1])
            origin.pop()
            target.append(before)

    def start_from(self, study: Study, sheet: Sheet | None) -> None:
        """Replace all labels by those of another sheet, or by none."""
        table, notes = table_of(study, sheet)
        self._content = b""  # so that the labels until now are kept in a copy
        self.change(study, table)
        self.notes = notes

    def _save(self, study: Study, table: Table) -> None:
        if len(table.columns) > max(MAX_COLUMNS, len(self.table.columns)):
            raise UndulaError(f"The table may have {MAX_COLUMNS} columns.")
        content = content_of(table)
        if self._state != self._state_of(study):
            raise UndulaError("The sheet was changed elsewhere just now. Make the change again.")
        copy = self._keep_copy(study)
        write_bytes(study.sheet, content)
        if copy:
            self.notes = [f"{study.sheet.name} as it was before is kept as {copy.name}."]
        elif self.source not in (None, study.sheet):
            self.notes = [f"{self.source.name} is left as it was, and is no longer used."]
        self.table, self._content, self.version = table, content, secrets.token_hex(8)
        self.source, self.error = study.sheet, None
        self._state = self._state_of(study)

    def _keep_copy(self, study: Study) -> Path | None:
        """Copy a ``study.csv`` that a person wrote, as the table has no place for its layout."""
        if not study.sheet.exists() or study.sheet.read_bytes() == self._content:
            return None
        if file_hash(study.sheet) == study.store.read_settings(may_be_new=True).study_written:
            return None
        names = (study.sheet.with_name(f"study.before-app-{number}.csv") for number in count(1))
        copy = next(name for name in names if not name.exists())
        with replacing(copy) as temporary:
            shutil.copyfile(study.sheet, temporary)
        return copy


def _wells_in(tables: Iterable[Table]) -> int:
    rows = set(chain.from_iterable(table.rows for table in tables))
    return sum(len(row.wells) for row in rows)
