"""The manual's pages, and their code blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(\S+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    """Return the language, the file to save it as, and the text of each code block."""
    return BLOCK.findall(page.read_text("utf-8"))


def released_blocks():
    """Return the code blocks of the first release's guides, by page."""
    text = (ROOT / "tests/manual/first_release.md").read_text("utf-8")
    _, *parts = re.split(r"^## (\S+)$", text, flags=re.MULTILINE)
    return {page: BLOCK.findall(part) for page, part in zip(parts[::2], parts[1::2], strict=True)}


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))
