"""The additions that the contributor's page shows are made in a copy of the source, and used."""

import os
import shutil
import subprocess
import sys

from tests.manual.pages import ROOT, blocks


def apply_diff(path, diff):
    """Each hunk is one line of context, followed by added lines."""
    text = path.read_text("utf-8")
    for hunk in diff.split("@@\n"):
        lines = [line[1:] for line in hunk.splitlines(keepends=True)]
        assert text.count(lines[0]) == 1, lines[0]
        text = text.replace(lines[0], "".join(lines))
    path.write_text(text, "utf-8")


def test_a_feature_a_format_and_an_analysis_can_be_added_as_shown(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    *additions, (_, _, example) = blocks(ROOT / "docs/contributing.md")
    for language, file, text in additions:
        path = tmp_path / file
        if language == "diff":
            apply_diff(path, text)
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")

    def python(*arguments):
        # Compiling the copy's kernels would take far longer than running them on ten frames.
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "src"), "NUMBA_DISABLE_JIT": "1"}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)

    python("-c", example)
    assert "The largest coefficient" in (tmp_path / "answers/report.html").read_text("utf-8")

    (tmp_path / "table.csv").write_text("drug,speed\nnone,80.8\nnone,101\nnone,121.2\n")
    python("-m", "undula", "spread", "table.csv", "--by", "drug", "--feature", "speed", "-o", "out")
    assert "none,3,0.2" in (tmp_path / "out/tables/spread.csv").read_text("utf-8")
