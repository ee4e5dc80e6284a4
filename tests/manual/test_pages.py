import re
import shlex

import pytest

from scripts import write_references
from tests.manual.pages import PAGES, ROOT, blocks, prose, released_blocks
from undula.cli.commands import app_for

README = PAGES[0]


def links(page):
    """Yield the file and the anchor of each link within the project."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_commands_parse(page_blocks):
    for _, _, text in page_blocks:
        for line in re.findall(r"^(?:\$ )?undula ([a-z]+ .*)", text, re.MULTILINE):
            words = shlex.split(line, comments=True)
            app_for(words).parse_args(words, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve_and_commands_parse(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"
    assert_commands_parse(blocks(page))


def test_the_commands_of_the_first_release_still_parse():
    for page_blocks in released_blocks().values():
        assert_commands_parse(page_blocks)


def test_the_readme_and_the_overview_lead_to_every_page():
    linked = {path for page in (README, ROOT / "docs/index.md") for path, _ in links(page)}
    assert set(PAGES[1:]) <= linked


def test_the_site_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert {ROOT / "docs" / name for name in listed} == set((ROOT / "docs").rglob("*.md"))


def test_the_readme_has_the_test_command_of_ci():
    (command,) = re.findall(r"^.*pytest.*$", README.read_text("utf-8"), re.MULTILINE)
    steps, lines = command.split(" && "), (ROOT / ".ci/run").read_text().replace(" -q ", " ")
    assert [line for line in lines.splitlines() if line in steps] == steps


@pytest.mark.parametrize("file", write_references.PAGES)
def test_references_are_current(file):
    written = (write_references.FOLDER / file).read_text("utf-8")
    assert written == write_references.PAGES[file](), "Run: python scripts/write_references.py"
