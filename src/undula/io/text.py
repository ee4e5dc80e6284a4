"""The text in files that people and spreadsheets save."""

from charset_normalizer import from_bytes


def decoded(content: bytes) -> str | None:
    """Return UTF-8, UTF-16 or Windows-1252 as text; None for any other content."""
    # Tables have too few words to judge by. With so small a sample, the first encoding to fit wins.
    match = from_bytes(
        content, steps=1, chunk_size=1, threshold=10, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    return None if match is None else str(match)
