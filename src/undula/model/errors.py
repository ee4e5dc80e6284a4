"""The errors that Undula raises on purpose."""

from undula.model.wording import with_keywords


class UndulaError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback.

    Messages are written with the command line's flags, as in ``--um-per-px``. In Python they
    show the keywords instead.

    Examples
    --------
    >>> error = UndulaError("The scale is unknown. Give --um-per-px.")
    >>> print(error)
    The scale is unknown. Give `um_per_px`.
    >>> error.message
    'The scale is unknown. Give --um-per-px.'
    """

    @property
    def message(self) -> str:
        """The message with flags, for the command line, the report and the log."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


class InputError(UndulaError):
    """A file cannot be used. The message gives the file, the cause and what to do."""

    def __init__(self, source: object, cause: str, remedy: str) -> None:
        super().__init__(str(source), cause, remedy)
        self.source, self.cause, self.remedy = str(source), cause, remedy

    @property
    def message(self) -> str:
        """The message with flags, for the command line, the report and the log."""
        return f"{self.source}: {self.cause}. {self.remedy}."

    def __str__(self) -> str:
        return f"{self.source}: {with_keywords(f'{self.cause}. {self.remedy}.')}"
