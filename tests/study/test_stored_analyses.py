import numpy as np

from undula.io.stored.results_folder import ResultsFolder
from undula.report import sections
from undula.report.sections import Section
from undula.study.stored_analyses import outdated, publish

NASTY = "</script><!--/details--><b>N2</b>"


def section(name, finding):
    trace = {"x": np.array([1, np.nan, 3]), "y": np.eye(3)[:, 0], "name": sections.literal(NASTY)}
    blocks = [
        sections.table(["group", "p"], [[NASTY, 1e-12], ["unc-1", np.nan]]),
        sections.figure(NASTY, [trace], {"showlegend": True, "xaxis": sections.axis("µm")}),
    ]
    return Section(name=name, title=name, findings=[finding], blocks=blocks, methods="By hand.")


def test_an_analysis_replaces_its_own_section_and_keeps_the_others(tmp_path, tab):
    folder = ResultsFolder(tmp_path)
    publish(folder, section("classify", "first"))
    publish(folder, section("compare", "second"))
    publish(folder, section("classify", "third"))
    tab.goto(folder.report.as_uri())
    assert tab.locator(".finding p").all_inner_texts() == ["second", "third"]
    assert tab.locator("#compare td").all_inner_texts() == [NASTY, "1.0e-12", "unc-1", "–"]
    assert tab.locator("#compare .legendtext").text_content() == NASTY


def test_an_analysis_of_a_table_that_has_changed_is_withheld(tmp_path):
    folder = ResultsFolder(tmp_path)
    folder.features.parent.mkdir()
    folder.features.write_text("a\n1\n")
    publish(folder, section("classify", "old finding"), tables=["features"])
    assert outdated(folder) == []
    folder.features.write_text("a\n2\n")
    publish(folder, section("compare", "new finding"), tables=["features"])
    assert outdated(folder) == ["classify"]
    html = folder.report.read_text("utf-8")
    assert "old finding" not in html and "new finding" in html and "`undula classify`" in html
