"""How a command reports what it is doing."""

import logging
from collections.abc import Mapping

from undula.model.errors import InputError
from undula.model.wording import with_keywords
from undula.posture.kernel import kernel_folder

_log = logging.getLogger("undula")


class Progress:
    """Receives a command's messages and progress, always on the thread that started it.

    This class logs to the ``undula`` logger, so a script sees warnings and failures on standard
    error. Subclass it to show them otherwise.
    """

    _has_said_compiling = False

    def note(self, text: str) -> None:
        """Take a sentence about what the run found or chose."""
        _log.info(with_keywords(text))

    def warn(self, text: str) -> None:
        """Take a warning about something that the user should check."""
        _log.warning(with_keywords(text))

    def failure(self, error: InputError) -> None:
        """Take an input that was not processed, or only in part."""
        _log.error(str(error))

    def compiling(self) -> None:
        """Learn that kernels are being compiled, as on a first run. It may be called repeatedly."""
        if self._has_said_compiling:
            return
        self._has_said_compiling = True
        if kernel_folder():
            self.note("First run: compiling for this computer. Later runs start at once.")
        else:
            self.warn(
                "Every run has to compile, since neither the installation nor your cache folder "
                "can be written. Set NUMBA_CACHE_DIR to a folder of your own."
            )

    def start(self, activity: str, weights: Mapping[str, float]) -> None:
        """Learn of a batch of jobs, by name, and roughly how their costs compare."""

    def advance(self, name: str, fraction: float) -> None:
        """Learn how much of a job is done, from 0 to 1."""

    def finish(self) -> None:
        """Learn that the batch is over."""


class Silent(Progress):
    """Drops the notes and warnings that are shown elsewhere."""

    def note(self, text: str) -> None:
        """Drop a sentence."""

    warn = note
