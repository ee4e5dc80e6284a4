import logging

import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.stored.analysis import StoredAnalysis
from undula.io.stored.results_folder import ResultsFolder
from undula.report import sections
from undula.report.sections import Section
from undula.study.profiles.source import open_source
from undula.study.stored_analyses import (
    StoredAnalyses,
    refresh,
    start_report,
    store,
)

NASTY = "</script><!--/details--><b>N2</b>"
TABLE = pd.DataFrame({"group": ["007"], "p": [0.5]})


def publish(folder, command, finding, *, order=10, outputs=None, inputs=(), pinned=()):
    trace = {"x": np.array([1, np.nan, 3]), "y": np.eye(3)[:, 0], "name": sections.literal(NASTY)}
    blocks = [
        sections.table(["group", "p"], [[NASTY, 1e-12], ["unc-1", np.nan]]),
        sections.figure(NASTY, [trace], {"showlegend": True, "xaxis": sections.axis("µm")}),
    ]
    section = Section(name=command, title=command, findings=[finding], blocks=blocks)
    record = StoredAnalysis(
        command=command,
        order=order,
        section=vars(section),
        pinned=[*pinned],
    )
    store(folder, record, outputs or {}, inputs=inputs)
    start_report(folder)
    refresh(folder)


@pytest.fixture
def folder(tmp_path):
    folder = ResultsFolder(tmp_path)
    folder.features.parent.mkdir()
    folder.features.write_text("a\n1\n")
    return folder


def files_of(folder):
    tables = folder.features.parent
    return {path.relative_to(tables).as_posix() for path in tables.rglob("*.*")} - {"features.csv"}


def test_an_analysis_replaces_its_own_section_and_keeps_the_others(folder, tab):
    publish(folder, "classify", "first", order=20)
    publish(folder, "compare", "second")
    publish(folder, "classify", "third", order=20)
    tab.goto(folder.report.as_uri())
    assert tab.locator(".finding p").all_inner_texts() == ["second", "third"]
    assert tab.locator("#compare td").all_inner_texts() == [NASTY, "1.0e-12", "unc-1", "–"]
    assert tab.locator("#compare .legendtext").text_content() == NASTY


def test_an_analysis_of_a_table_that_has_changed_is_withheld_until_it_changes_back(folder):
    outputs = {"predictions": TABLE, "feature_set": TABLE}
    options = {"outputs": outputs, "inputs": ["features"], "pinned": ["feature_set.csv"]}
    publish(folder, "classify", "old finding", **options)
    assert StoredAnalyses(folder).outdated() == []

    folder.features.write_text("a\n2\n")
    publish(folder, "compare", "new finding", inputs=["features"])
    assert StoredAnalyses(folder).outdated() == ["classify"]
    assert files_of(folder) == {"outdated/predictions.csv", "feature_set.csv"}
    html = folder.report.read_text("utf-8")
    assert (
        "old finding" not in html
        and "new finding" in html
        and "<code>undula classify</code>" in html
    )

    folder.features.write_text("a\n1\n")
    refresh(folder)
    assert StoredAnalyses(folder).outdated() == ["compare"]
    assert files_of(folder) == {"predictions.csv", "feature_set.csv"}


def test_an_analysis_of_an_outdated_table_is_outdated(folder):
    publish(folder, "motifs", "", outputs={"motifs": TABLE}, inputs=["features"])
    publish(folder, "network", "", outputs={"network_links": TABLE}, inputs=["motifs"])
    folder.features.write_text("a\n2\n")
    refresh(folder)
    assert files_of(folder) == {"outdated/motifs.csv", "outdated/network_links.csv"}


def test_an_analysis_made_by_other_code_is_kept_with_a_warning(folder, monkeypatch):
    publish(folder, "compare", "a finding", outputs={"hits": TABLE}, inputs=["features"])
    assert "Another version" not in folder.report.read_text("utf-8")
    monkeypatch.setattr("undula.study.stored_analyses.code_hash", lambda code: "changed")
    refresh(folder)
    html = folder.report.read_text("utf-8")
    assert "a finding" in html and "Another version" in html and files_of(folder) == {"hits.csv"}


def test_a_table_that_a_new_run_does_not_write_is_removed(folder):
    publish(folder, "compare", "", outputs={"hits": TABLE, "trends": TABLE}, inputs=["features"])
    publish(folder, "compare", "", outputs={"hits": TABLE}, inputs=["features"])
    assert files_of(folder) == {"hits.csv"}


def test_analyses_of_different_tables_are_both_kept(folder):
    folder.table("motifs").write_text("b\n1\n")
    publish(folder, "compare", "of features", outputs={"hits": TABLE}, inputs=["features"])
    publish(folder, "compare", "of motifs", outputs={"hits": TABLE}, inputs=["motifs"])
    assert files_of(folder) == {"motifs.csv", "hits.csv", "compare_of_features/hits.csv"}
    html = folder.report.read_text("utf-8")
    assert "of features" in html and "compare (motifs)" in html

    publish(folder, "compare", "once more", outputs={"hits": TABLE}, inputs=["features"])
    assert files_of(folder) == {"motifs.csv", "hits.csv", "compare_of_motifs/hits.csv"}
    assert "of features" not in folder.report.read_text("utf-8")


def test_an_analysis_that_was_killed_while_writing_is_outdated(folder, monkeypatch):
    def fail(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("undula.study.stored_analyses.write_table", fail)
    with pytest.raises(KeyboardInterrupt):
        publish(folder, "compare", "", outputs={"hits": TABLE}, inputs=["features"])
    assert StoredAnalyses(folder).outdated() == ["compare"]


def test_labels_come_back_as_text_and_an_outdated_table_with_a_warning(tmp_path, caplog):
    table = pd.DataFrame(
        {"dose": np.repeat(["100", "0", "2", "10"], 4), "speed": np.arange(16.5, 32)}
    )
    table.to_csv(tmp_path / "in.csv", index=False)
    undula.compare(tmp_path / "in.csv", tmp_path / "out", by="dose")
    tests = undula.load(tmp_path / "out").comparisons
    assert tests["group"].tolist() == ["2", "10", "100"]
    assert tests.sort_values("group", ascending=False)["group"].tolist() == ["100", "10", "2"]

    table.assign(speed=table["speed"] * 2).to_csv(tmp_path / "in.csv", index=False)
    undula.network(tmp_path / "in.csv", tmp_path / "out", by="dose", jobs=1)
    assert not (tmp_path / "out" / "tables" / "comparisons.csv").exists()
    with caplog.at_level(logging.WARNING):
        assert len(undula.load(tmp_path / "out").comparisons) == 3
    assert "`undula compare`" in caplog.text


def test_tables_with_similar_names_keep_their_own_analyses(folder):
    for name in ("day 1", "day_1", "day.1", "day 1"):
        folder.table(name).write_text("a\n1\n")
        publish(folder, "compare", f"of {name}", outputs={"hits": TABLE}, inputs=[name])
    findings = [section.findings[0] for section in StoredAnalyses(folder).sections()]
    assert sorted(findings) == ["of day 1", "of day.1", "of day_1"]
    assert len([file for file in files_of(folder) if file.endswith("hits.csv")]) == 3


def test_an_analysis_replaces_its_own_table_whatever_the_columns(folder):
    for column in ("strain", "dose"):
        publish(folder, "compare", "", outputs={"hits": pd.DataFrame({column: ["a"]})})
    assert folder.table("hits").read_text().split() == ["dose", "a"]


def test_an_analysis_may_not_replace_the_table_of_another(folder):
    publish(folder, "compare", "", outputs={"hits": TABLE})
    with pytest.raises(undula.InputError, match="undula compare"):
        publish(folder, "network", "", outputs={"hits": TABLE})


def test_an_analysis_of_a_table_is_outdated_once_its_sheet_has_changed(tmp_path):
    table = pd.DataFrame({"recording": list("abcdefgh"), "speed": np.arange(16.5, 24)})
    sheet, out = tmp_path / "sheet.csv", tmp_path / "out"
    table[["recording"]].assign(strain=["N2"] * 4 + ["unc"] * 4).to_csv(sheet, index=False)
    undula.compare(table, out, sheet=sheet, control="N2")
    table[["recording"]].assign(strain=["N2", "unc"] * 4).to_csv(sheet, index=False)
    stored = StoredAnalyses(open_source(table, out, sheet=sheet).folder)
    assert stored.outdated() == ["compare"]
