"""The errors that Undula raises on purpose."""


class UndulaError(Exception):
    """A problem that the user can mend; the command line prints it without a traceback."""


class InputError(UndulaError):
    """A file cannot be used. The message gives the file, the cause and what to do."""

    def __init__(self, source: object, cause: str, remedy: str) -> None:
        super().__init__(str(source), cause, remedy)
        self.source, self.cause, self.remedy = str(source), cause, remedy

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}. {self.remedy}."
