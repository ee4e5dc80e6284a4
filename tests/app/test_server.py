"""The app's routes, without a browser."""

import os
import shlex
import time
from pathlib import Path

import numpy as np
import pytest
import requests
import tifffile
from playwright.sync_api import expect

import undula
from undula.analyses.listing import analysis_names
from undula.app import forms
from undula.app.commands import options_of
from undula.app.study import Study
from undula.app.tasks import Runner, shell_command
from undula.cli.commands import app_for
from undula.io.stored.results_folder import ResultsFolder, Settings


@pytest.fixture
def ask(app):
    """Sends a request to the open study, and returns the response."""
    with requests.Session() as session:
        session.trust_env = False

        def ask(route, body=None, *, headers=None, **query):
            method = "GET" if body is None else "POST"
            return session.request(method, app.url + route, query, json=body, headers=headers)

        yield ask


def finished(ask, command):
    while (task := ask("tasks").json()[command])["outcome"] == "running":
        time.sleep(0.1)
    return task


def test_every_route_needs_the_secret_and_the_apps_own_page(app, ask, videos):
    assert ask("study").json()["recordings"] == 4
    assert ask("../../folder", path=str(videos)).status_code == 403
    for origin in ("null", "http://127.0.0.1:1"):
        assert ask("start", {"command": "run"}, headers={"Origin": origin}).status_code == 403
    assert not (videos / "results").exists()


def test_the_folder_browser_names_only_folders(ask, videos):
    (videos.parent / "private.txt").touch()
    answer = ask("../folder", path=str(videos.parent))
    assert [(each["name"], each["holds"]) for each in answer.json()["folders"]] == [
        ("videos", "4 videos")
    ]
    assert "private" not in answer.text and "N2_1" not in answer.text
    assert "no such folder" in ask("../folder", path=str(videos / "N2_1.avi")).json()["error"]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_only_the_results_own_files_are_served(ask, videos):
    outside, results = videos.parent / "outside.csv", videos / "results"
    outside.write_text("private")
    (results / "tables").mkdir(parents=True)
    (results / "tables" / "features.csv").write_text("ours")
    (results / "tables" / "link.csv").symlink_to(outside)
    (results / "report.html").symlink_to(outside)
    (results / "figures").symlink_to(videos.parent)

    assert ask("file", name="tables/features.csv").text == "ours"
    assert [each["name"] for each in ask("tables").json()] == ["tables/features.csv"]
    assert ask("figures").json() == []
    names = ["tables/link.csv", "report.html", "figures/outside.csv", "tables/../../../outside.csv"]
    for name in [*names, str(outside), "../N2_1.avi", "tables/\0", ""]:
        assert ask("file", name=name).status_code == 400
    assert ask("scale/image", name="N2_1.avi").headers["Content-Type"] == "image/jpeg"
    assert ask("scale/image", name="../outside.csv").status_code == 400


def test_a_page_of_the_results_is_sandboxed(ask, videos):
    (videos / "results").mkdir()
    (videos / "results" / "preview.html").write_text("<script></script>")
    policy = ask("file", name="preview.html").headers["Content-Security-Policy"]
    assert policy.startswith("sandbox ") and "default-src 'none'" in policy
    assert "allow-same-origin" not in policy and "allow-top-navigation" not in policy


def test_the_page_chooses_neither_the_program_nor_where_it_writes(ask):
    assert "no command" in ask("start", {"command": "fetch"}).json()["error"]
    assert ask("start", {"command": "plot", "format": "../x"}).status_code == 400
    values = {"output": "elsewhere", "inputs": ["elsewhere"], "per_track": True}
    shown = ask("draft", {"command": "run", "values": values}).json()
    assert shown.splitlines()[1] == "undula run . --per-track -o results"
    assert ask("draft", {"command": "run", "values": {"wells": "\0"}}).status_code == 400


@pytest.mark.parametrize("command", ["preview", "run", "plot", *analysis_names()])
def test_every_field_reaches_the_command_as_its_value(ask, command):
    fields = ask("form", command=command).json()["fields"]
    options, values, expected = options_of(command), {}, {}
    for field, option in zip(fields, forms.form_options(options), strict=True):
        text = "--help; $(x) 'y'"
        given, value = {
            "flag": (True, True),
            "integer": ("3", 3),
            "number": ("0.25", 0.25),
            "path": (text, Path(text)),
            "text": (text, text),
        }[field["kind"]]
        if field["choices"] and field["name"] != "feature":
            given = value = field["choices"][-1][0]
        if option.value_count > 1:
            given, value = ["-a", "-b"], (("-a", "-b"),)
        elif field["is_list"]:
            given, value = [given] * 2, (value,) * 2
        if given != field["default"]:
            values[field["name"]], expected[field["name"]] = given, value
    shown = ask("draft", {"command": command, "values": values}).json()

    arguments = shlex.split(shown.splitlines()[1])[1:]
    parsed = app_for(arguments).parse_args(arguments, exit_on_error=False)[1].arguments
    assert {name: parsed[name] for name in expected} == expected


def test_forms_offer_the_studys_columns_groups_and_features(ask, videos):
    rows = ["file,strain", "N2_1.avi,N2", "N2_2.avi,N2", "dpy_1.avi,dpy", "dpy_2.avi,dpy"]
    (videos / "sheet.csv").write_text("\n".join(rows))
    fields = {each["name"]: each for each in ask("form", command="curve").json()["fields"]}
    assert fields["by"]["suggestions"] == ["strain"]
    assert sorted(fields["control"]["suggestions"]) == ["N2", "dpy"]
    assert "length_50th" in fields["feature"]["suggestions"]
    assert "undula run . --sheet sheet.csv -o results" in ask("form", command="run").json()["shown"]


def test_a_missing_frame_rate_is_given_only_to_recordings_that_have_none(ask, videos):
    tifffile.imwrite(videos / "stack.tif", np.zeros((5, 32, 32), np.uint8))
    ask("search", {})
    names = ask("recordings").json()["names"]
    saved = ask("scale", {"names": names, "um_per_px": 14, "fps": 5, "only_missing_fps": True})
    assert saved.json() == {"um_per_px": 5, "fps": 1}
    rates = {each["name"]: each["fps"] for each in ask("scale").json() if "fps" in each}
    assert rates == {"stack.tif": 5}


def test_powershell_gets_values_as_they_are():
    shown = shell_command(["run", "--control=-a.b", "$x’y", r"a\b"], Path("C:"), system="nt")
    assert shown.splitlines()[1] == r"undula run '--control=-a.b' '$x’’y' a\b"


def test_a_folder_called_results_that_holds_other_things_is_left_alone(videos):
    (videos / "results").mkdir()
    (videos / "results" / "notes.txt").touch()
    assert Study(videos).results == videos / "results-2"
    ResultsFolder(videos / "results-2").write_settings(Settings())
    assert Study(videos).results == Study(videos / "results-2").results == videos / "results-2"


def test_recordings_that_can_only_be_read_get_results_in_the_home_folder(videos, monkeypatch):
    monkeypatch.setattr("undula.app.study.can_write_in", lambda _: False)
    monkeypatch.setattr(Path, "home", lambda: videos.parent)
    assert Study(videos).results.parent == videos.parent / "undula-results"


def test_a_stopped_command_is_said_to_be_stopped(ask):
    assert ask("start", {"command": "run"}).json()["run"]["outcome"] == "running"
    assert "still at work" in ask("start", {"command": "preview"}).json()["error"]
    ask("stop", {})
    assert ask("tasks").json()["run"]["outcome"] == "stopped"


def test_a_preview_is_out_of_date_until_its_settings_are_back(ask, app, videos, tab):
    def changes():
        return ask("study").json()["preview_changes"]

    ask("draft", {"command": "preview", "values": {"count": "1", "jobs": "1"}})
    ask("start", {"command": "preview"})
    assert finished(ask, "preview")["outcome"] == "finished"
    ask("draft", {"command": "run", "values": {"jobs": "2", "per_track": True}})
    assert changes() == []
    tab.goto(f"{app.url}#preview")
    tab.get_by_text("Preview again, or change").click()
    tab.get_by_text("More options").click()
    tab.get_by_label("Polarity").select_option("bright")
    expect(tab.locator("#changes")).to_contain_text("out of date. Changed since: the settings")
    tab.get_by_label("Polarity").select_option(index=0)
    expect(tab.locator("#changes")).to_be_hidden()
    ask("scale", {"names": ["N2_1.avi"], "um_per_px": 14})
    (videos / "N2_2.avi").unlink()
    ask("search", {})
    assert changes() == ["the recordings", "the scale or the frame rate"]


def test_a_crashed_command_is_reported(tmp_path):
    tasks = []
    runner = Runner(tasks.append)
    runner.start(["names"], tmp_path)
    runner._current[1].kill()
    runner._current[2].join()
    assert tasks[-1].outcome == "failed"
    assert "ended unexpectedly" in tasks[-1].errors[0]


def test_a_study_from_the_command_line_keeps_its_options_and_is_analysed(ask, videos):
    results = videos / "results"
    undula.run(videos, results, um_per_px=14, feature_set="tierpsy_8", polarity="dark", jobs=1)
    assert "<title>Undula report: videos</title>" in ask("file", name="report.html").text
    state = ask("study").json()
    assert (state["tracked"], state["scaled"], state["changes"]) == (4, 4, [])
    tracks = ResultsFolder(results).tracks("N2_1").stat().st_mtime_ns
    ask("scale", {"names": ["dpy_2.avi"], "um_per_px": 28})
    assert ask("study").json()["changes"] == ["the labels or the scale have changed"]

    ask("start", {"command": "run"})
    assert finished(ask, "run")["outcome"] == "finished"
    assert ResultsFolder(results).tracks("N2_1").stat().st_mtime_ns == tracks
    lengths = undula.load(results).features.set_index("recording")["length_90th"]
    assert lengths["dpy_2"] == pytest.approx(2 * lengths["dpy_1"], rel=0.01)
    assert ResultsFolder(results).read_settings().features == {"feature_set": "tierpsy_8"}
    assert ask("study").json()["changes"] == []

    ask("start", {"command": "run"})
    ask("stop", {})
    ResultsFolder(results).settings.touch()  # as a run with new labels does at its start
    assert ask("study").json()["changes"] == ["a run has begun and not finished"]

    ask("start", {"command": "compare"})
    task = finished(ask, "compare")
    assert task["outcome"] == "failed" and "control" in task["errors"][-1]

    ask("scale", {"names": ["dpy_2.avi"], "um_per_px": 14})
    undula.track(videos, results, polarity="dark", jobs=1)  # uses the sheet, and writes no report
    assert "the tables and the report lack an earlier change" in ask("study").json()["changes"]
