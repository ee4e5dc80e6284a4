"""Each guide is followed from start to finish, and must find what its study has planted."""

import os
import re
import shlex
from fnmatch import fnmatch
from pathlib import Path

import pytest

import undula
from tests.manual.pages import ROOT, blocks, released_blocks
from undula.cli import main


def expanded(word):
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


def assert_files_are_documented():
    named = re.findall(r"`([^`]+)`", (ROOT / "docs/results.md").read_text("utf-8"))
    patterns = [name.replace("<command>", "*") for name in named] + ["live/*", ".locks/*"]
    for folder in (settings.parent for settings in Path().glob("*/settings.toml")):
        for path in filter(Path.is_file, folder.rglob("*")):
            names = path.name, path.relative_to(folder).as_posix()
            assert any(fnmatch(name, pattern) for name in names for pattern in patterns), path


def runnable(page_blocks):
    return [block for block in page_blocks if block[0] in ("sh", "python") or block[1]]


def run_blocks(page_blocks):
    """Run blocks in the current folder, and return the variables of their Python."""
    variables = {}
    for language, file, text in runnable(page_blocks):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            exec(text, variables)
        else:
            for line in text.splitlines():
                program, *words = shlex.split(line)
                with pytest.raises(SystemExit) as ended:
                    main([each for word in words for each in expanded(word)])
                assert (program, ended.value.code) == ("undula", 0), line
    return variables


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's blocks in an empty folder, and gives the variables of its Python."""
    monkeypatch.chdir(tmp_path)
    # With one core no workers start, whose imports would cost more than these studies.
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)

    def follow(page):
        variables = run_blocks(blocks(ROOT / "docs" / page))
        assert_files_are_documented()
        return variables

    return follow


@pytest.mark.parametrize(("page", "released"), released_blocks().items(), ids=released_blocks())
def test_the_examples_of_the_first_release_still_run(page, released, tmp_path, monkeypatch):
    current = runnable(blocks(ROOT / "docs" / page))
    if current[: len(runnable(released))] == runnable(released):
        # The page still starts with them, so its own test below runs them.
        assert f'follow("{page}")' in Path(__file__).read_text()
        return
    monkeypatch.chdir(tmp_path)
    if page == "python.md":
        undula.demo("results")
    run_blocks(released)


def test_every_guide_with_an_example_is_followed_here():
    for page in (ROOT / "docs/guides").glob("*.md"):
        assert not blocks(page) or f'follow("guides/{page.name}")' in Path(__file__).read_text()


def test_mutant(follow):
    found = follow("guides/mutant.md")
    hits = found["hits"].set_index(["group", "feature"])
    shorter = hits.loc["dumpy", "length_90th"]
    assert shorter["mean"] / shorter["control_mean"] == pytest.approx(720 / 1050, abs=0.05)
    assert hits.loc[("loopy", "curvature_hips_abs_90th"), "effect"] > 0
    predictions = found["results"].predictions
    assert (predictions["truth"] == predictions["predicted"]).mean() > 0.9


def test_drug_screen(follow):
    assert follow("guides/drug-screen.md")["confirmed"]["group"].tolist() == ["sedative"] * 3
    assert len(undula.load("wells-results").table("features_by_window")) == 2 * 48


def test_curves(follow):
    half_times = follow("guides/curves.md")["half_times"]
    assert half_times["estimate"].to_dict() == pytest.approx({"N2": 59, "ric-3": 96}, abs=3)
    assert half_times.loc["ric-3", "q"] < 0.01


def test_interaction(follow):
    responses = follow("guides/interaction.md")["responses"]
    assert responses["scale"].to_dict() == {"unc-38": "both", "slow": "difference"}


def test_optogenetics(follow):
    ratios = follow("guides/optogenetics.md")["ratios"]
    assert dict(ratios) == pytest.approx({"ATR": 0.94, "no ATR": 1}, abs=0.015)
    tests = undula.load("light-results").table("stimulus_tests")
    assert {"length", "speed"} <= set(tests.query("q < 0.05")["feature"])


def test_swimming(follow):
    thrashes = follow("guides/swimming.md")["thrashes"]
    assert dict(thrashes) == pytest.approx({"wild type": 240, "sluggish": 144}, rel=0.1)


def test_chemotaxis(follow):
    means = follow("guides/chemotaxis.md")["groups"].set_index("group")["mean"]
    assert dict(means) == pytest.approx({"N2": 0.7, "mutant": 0.1}, abs=0.05)


def test_ageing(follow):
    pytest.importorskip("torch")
    found = follow("guides/ageing.md")
    slope, q = found["trends"].loc["speed_90th", ["slope", "q"]]
    assert slope < 0 and q < 0.05
    assert len(found["results"].embeddings) == 18


def test_lifespan(follow):
    medians = follow("guides/lifespan.md")["medians"]
    assert dict(medians["median"]) == pytest.approx({"N2": 17, "daf-2": 30}, rel=0.15)
    assert medians.loc["daf-2", "q"] < 0.05


def test_figures(follow):
    figure = follow("guides/figures.md")["figure"]
    assert figure.layout.xaxis.title.text == "Speed (µm/s)"
    assert all(Path(name).stat().st_size for name in ("speed.pdf", "stars.svg", "stars.png"))


def test_live_rig(follow):
    speeds = follow("guides/live-rig.md")["speeds"]
    assert speeds["dumpy"] / speeds["wild type"] == pytest.approx(0.5, abs=0.15)


def test_cluster(follow):
    assert follow("guides/cluster.md")["status"]["status"].tolist() == ["done"] * 4
    assert Path("cluster-results/report.html").is_file()


def test_empty_results(follow, capsys):
    follow("guides/empty-results.md")
    assert "No worm was found" in capsys.readouterr().err
    assert undula.load("empty-results").features["worm_count_max"].tolist() == [0]


def test_python(follow):
    undula.demo("results")
    found = follow("python.md")
    assert found["found"].accuracy > 0.9
    predictions = found["predictions"]
    assert (predictions["strain"] == predictions["predicted"]).mean() > 0.8
    assert found["differences"].tests["difference"].tolist() == pytest.approx([-330], abs=80)


def test_coming_from_tierpsy(follow):
    follow("coming-from-tierpsy.md")
    answers = undula.load("tierpsy-answers")
    assert (answers.comparisons["q"] < 0.05).sum() > 100
    assert (answers.predictions["truth"] == answers.predictions["predicted"]).mean() >= 0.9
    beats = undula.load("tierpsy-results").features["bend_frequency_50th"]
    assert beats.tolist() == pytest.approx([1.2] * 5 + [2] * 5, rel=0.25)


def test_a_screens_report(follow):
    hits = follow("guides/screen.md")["hits"]
    assert hits["group"][:2].tolist() == ["levamisole", "compound 40"]
    (edge,) = undula.load("screen-results").table("screen_edges").to_dict("records")
    assert edge["difference"] == pytest.approx(-20, abs=3)
