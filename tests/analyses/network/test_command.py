import networkx as nx
import numpy as np
import pandas as pd
import pytest

import undula
from undula.analyses.network.gene_sets import read_gene_sets
from undula.analyses.network.section import network_section
from undula.cli import main

NAMES = ["N2", "unc-38(e264)", "goa-1(sa734)", "lon-2(e678)", "unc-63(ok1075)", "dgk-1(nu62)"]
NASTY = '=1+1 <b>é</b>, "x" </script>'


def study(names=NAMES, *, replicates=6, width=12, effect=2.0, seed=0):
    """Groups three apart are alike. Every group is recorded on each of two days."""
    random = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(names)), replicates)
    day = np.arange(len(group)) % 2
    means = random.normal(size=(3, width))[np.arange(len(names)) % 3]
    means = effect * (means + 0.3 * random.normal(size=means.shape))
    values = means[group] + random.normal(size=(len(group), width)) + day[:, None]
    labels = {"recording": [f"r{row}" for row in range(len(group))]}
    labels |= {"strain": np.array(names)[group], "day": [f"2024-01-0{each + 1}" for each in day]}
    return pd.DataFrame(labels).join(pd.DataFrame(values).add_prefix("m"))


def test_the_command_writes_tables_and_graphml(tmp_path, capsys):
    table, tables = tmp_path / "study.csv", tmp_path / "out" / "tables"
    study().to_csv(table, index=False)
    arguments = ["network", str(table), "-o", str(tables.parent), "--by", "Strain"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*arguments, "--gene-set", "AChR=unc-38, UNC-63, lev-1", "--pair", "goa-1", "n2"])
    assert "match no group: lev-1" in capsys.readouterr().err
    distances = pd.read_csv(tables / "group_distances.csv", index_col=0)
    assert list(distances.index) == list(distances) and distances.equals(distances.T)
    assert distances[NAMES[4]].drop(NAMES[4]).idxmin() == NAMES[1]
    graph = nx.read_graphml(tables / "network.graphml")
    assert set(map(frozenset, graph.edges)) == {frozenset(NAMES[at::3]) for at in range(3)}
    link = graph.edges[NAMES[1], NAMES[4]]
    assert link["distance"] == pytest.approx(distances.loc[NAMES[1], NAMES[4]])
    tested = pd.read_csv(tables / "network_sets.csv").iloc[0]
    assert tested["groups"] == 2 and tested["p"] <= 3 / 15 + 1e-6 and tested["mean_steps"] == 1
    pairs = pd.read_csv(tables / "network_pairs.csv")
    assert pairs["shuffled"].tolist() == ["by recording within each day"] and pairs["p"][0] < 0.02


def test_a_table_in_memory_needs_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = undula.network(study(), by="strain", gene_set="AChR=unc-38,unc-63", bootstraps=5)
    assert found.distances[NAMES[4]].drop(NAMES[4]).idxmin() == NAMES[1]
    assert found.table("network_sets")["members"][0] == f"{NAMES[1]}; {NAMES[4]}"
    assert len(found.plot().data[-1].text) == len(found.plot("Group profiles").data[0].x) == 6
    assert (found.paths, found.report_path, list(tmp_path.iterdir())) == ({}, None, [])


def test_numeric_groups_are_listed_by_value():
    table = study(["100", "2", "10", "50"]).rename(columns={"strain": "dose"})
    found = undula.network(table, by="dose", gene_set="low=100,2,10", bootstraps=5)
    assert found.sets["members"][0] == "2; 10; 100"


@pytest.mark.parametrize("distance", ["mahalanobis", "pairwise", "euclidean"])
@pytest.mark.parametrize("has_ties", [False, True])
def test_renaming_and_reordering_change_nothing(tmp_path, distance, has_ties):
    names = [f"g{at}" for at in range(9)]
    table = study(names, effect=0.3, width=3 if has_ties else 20)
    if has_ties:
        table = table.round().drop(columns="day")
    new = dict(zip(names, "zaybxcwdv", strict=True))
    other = table.sample(frac=1, random_state=1).replace({"strain": new})
    other["recording"] = [f"s{row}" for row in range(len(other))]
    options = {"by": "strain", "distance": distance, "bootstraps": 20, "max_measurements": 10}
    one = undula.network(table, tmp_path / "a", gene_sets={"s": names[:3]}, **options)
    two = undula.network(other, tmp_path / "b", gene_sets={"s": list("zay")}, jobs=1, **options)
    assert ((one.frequencies > 0) & (one.frequencies < 1)).any(axis=None)
    for name in "groups", "links", "pairs":
        assert getattr(one, name).replace(new).equals(getattr(two, name))
    assert np.array_equal(one.distances, two.distances)
    assert np.array_equal(one.frequencies, two.frequencies)
    assert one.sets["p"].equals(two.sets["p"])


def test_alleles_of_one_gene_are_tested_together_without_being_named(tmp_path):
    genes = "egl-21", "unc-1", "unc-10"
    names = [f"{gene}({allele})" for allele in ("e1", "ok2") for gene in genes]
    names += ["N2", "unc-1(e1);lon-2(e678)"]
    (row,) = undula.network(study(names), tmp_path, bootstraps=5).sets.to_dict("records")
    assert (row["set"], row["groups"], row["mean_steps"]) == ("alleles of one gene", 6, 1)
    assert 0.001 < row["p"] < 0.028  # of 420 ways to draw three pairs, 9 are alike


def test_measurements_drawn_at_random_are_a_baseline_for_those_that_tell(tmp_path):
    noise = study(effect=0, width=200, seed=1).iloc[:, 3:].add_prefix("noise_")
    table, options = study().join(noise), {"max_measurements": 8, "bootstraps": 5, "shuffles": 19}
    chosen = undula.network(table, tmp_path, **options)
    one, other = (
        undula.network(table, tmp_path, random_measurements=True, seed=seed, **options)
        for seed in (0, 1)
    )
    noises = [each.profiles.columns.str.startswith("noise").sum() for each in (chosen, one)]
    assert chosen.doubts == []  # a few plain differences among much noise are not noise
    assert noises[0] <= 4 < noises[1] and one.profiles.shape == (6, 8)
    assert set(one.profiles) != set(other.profiles)
    assert "(at most 8, drawn at random)" in (tmp_path / "report.html").read_text("utf-8")


def test_an_animal_recorded_again_counts_once(tmp_path):
    table = study().assign(worm=lambda rows: rows["recording"])
    again = pd.concat([table, table.assign(recording=table["recording"] + "b")])
    once, twice = (undula.network(each, tmp_path, by="strain") for each in (table, again))
    assert np.allclose(once.distances, twice.distances)
    assert twice.groups["replicates"].eq(6).all() and once.pairs["p"].equals(twice.pairs["p"])


def test_days_that_no_groups_share_are_named_and_not_shuffled_apart(tmp_path):
    table = study(NAMES[:3], effect=0)
    day = np.arange(len(table)) // 3
    table["day"] = [f"2024-01-1{each}" for each in day]
    table.iloc[:, 3:] += 3 * np.random.default_rng(0).normal(size=(6, 12))[day]
    found = undula.network(table, tmp_path, by="strain")
    assert any("confounded with day" in doubt for doubt in found.doubts)
    assert any("Too few independent replicates" in doubt for doubt in found.doubts)
    assert set(found.pairs["shuffled"]) == {"by day"} and found.pairs["p"].min() > 0.25
    blind = undula.network(table, tmp_path, by="strain", block=["none"])
    assert blind.distances.sum(axis=None) > 1.5 * found.distances.sum(axis=None)


def test_only_supported_clusters_are_shown(tmp_path):
    table = study()
    table = table[(table["strain"] != NAMES[5]) | (table.index == table.index[-1])]
    found = undula.network(table, tmp_path, control=NAMES[2], shuffles=19)
    groups = pd.read_csv(tmp_path / "tables" / "network_clusters.csv", index_col="group")
    assert groups["cluster"].tolist() == [1, 1, 2, 2, 3, 4]
    assert groups["assigned"].tolist() == groups["support"].ge(0.9).tolist() == [1, 1, 1, 1, 0, 0]
    # The last group has one replicate, so nothing shows that it stays with its relative.
    assert set(groups.index[4:]) == set(groups["exemplar"][4:]) == set(NAMES[2::3])
    assert groups["links"].tolist() == [1, 1, 1, 1, 0, 0]
    assert "2 clusters among 6 groups" in found.findings[0] and "Unassigned" in found.findings[0]
    assert f"The control, {NAMES[2]}, is in no supported cluster." in found.findings
    assert "may be one" not in str(found.findings)
    found.frequencies = found.frequencies.clip(lower=0.7)
    assert "1 and 2 may be one: they are together in 70%" in network_section(found).findings[1]


def test_noise_and_single_replicates_give_no_cluster(tmp_path):
    noise = undula.network(study(effect=0, width=200), tmp_path, max_measurements=20)
    assert any("no more than shuffled" in doubt for doubt in noise.doubts)
    assert noise.links.empty and not noise.groups["assigned"].any()
    assert noise.findings[0].startswith("No cluster of the 6 groups is supported")
    single = undula.network(study(replicates=1), tmp_path, by="strain")
    assert single.settings.distance == "euclidean" and single.pairs.empty and single.links.empty
    assert single.groups.set_index("group")["nearest"][NAMES[4]] == NAMES[1]


def test_empty_rows_and_columns_are_left_out(tmp_path):
    table = study(NAMES[:2])
    clean = undula.network(table.iloc[2:], tmp_path, by="strain")
    table.iloc[0, 3:], table.iloc[1, 1] = np.nan, ""
    table["flat"], table["gaps"] = 1.5, np.where(table.index % 2, table["m0"], np.nan)
    found = undula.network(table, tmp_path, by="strain")
    assert np.allclose(found.distances, clean.distances)
    assert sum("r0" in doubt or "r1" in doubt for doubt in found.doubts) == 2


@pytest.mark.parametrize(
    "options, message",
    [
        ({"by": "strian"}, "nearest are 'strain'"),
        ({"control": "N3"}, "control 'N3'.* The nearest are 'N2'"),
        ({"pairs": [("N3", "N2")]}, "no group 'N3'. The nearest are 'N2'"),
        ({"pairs": [("N2", "n2")]}, "two different groups"),
        ({"pairs": ["N2", "goa-1"]}, "not a pair"),
        ({"bootstraps": 0}, "`bootstraps` is 0"),
        ({"link_share": 10}, "`link_share` is 10"),
        ({"distance": "cosine"}, "one of mahalanobis"),
        ({"by": "recording", "distance": "pairwise"}, "needs 3 independent"),
        ({"by": "treatment"}, "only 'none'"),
    ],
)
def test_bad_options_are_explained(tmp_path, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.network(study().assign(treatment="none"), tmp_path, **{"by": "strain"} | options)


def test_sets_are_read_as_spreadsheets_save_them(tmp_path):
    path = tmp_path / "sets.csv"
    path.write_text("My sets\n\nGene ;SET\nunc-38;AChR\n;\n unc-63;achr. \n", "utf-16")
    assert read_gene_sets(path) == {"AChR": ["unc-38", "unc-63"]}
    path.write_text("set,gene\nAChR,unc-38\n,unc-63\n")
    with pytest.raises(undula.InputError, match="unc-63 in row 3 belongs to no set"):
        read_gene_sets(path)


def test_the_page_finds_points_and_zooms_and_names_stay_text(tmp_path, tab):
    names = [NASTY, *NAMES[1:]]
    found = undula.network(
        study(names), tmp_path, by="strain", gene_sets={NASTY: ["unc-38", "unc-63"]}
    )
    assert "'=1+1" in (tmp_path / "tables" / "group_distances.csv").read_text("utf-8-sig")
    assert NASTY in nx.read_graphml(tmp_path / "tables" / "network.graphml")
    tab.goto((tmp_path / "report.html").as_uri())
    widget = tab.locator('[data-widget="network"]').first
    widget.scroll_into_view_if_needed()
    dot = widget.locator("circle").nth(found.distances.index.get_loc(NASTY))
    dot.hover()
    assert widget.locator(".details b").inner_text() == NASTY
    nearest, distance, link = widget.locator(".details td").all_inner_texts()[:3]
    assert (nearest, link) == (NAMES[3], "100%")
    assert float(distance) == pytest.approx(found.distances.loc[NASTY, nearest], rel=0.01)
    tab.mouse.move(0, 0)
    widget.get_by_role("searchbox").fill("UNC")
    assert sorted(widget.locator(".details a").all_inner_texts()) == NAMES[1::3]
    assert widget.locator('circle[opacity="1"]').count() == 2
    before = dot.get_attribute("cx")
    widget.get_by_text("Zoom in").click()
    assert dot.get_attribute("cx") != before
    widget.get_by_text("Fit").click()
    assert dot.get_attribute("cx") == before
    assert NASTY in tab.locator("#network .ytick").all_text_contents()


def test_shuffling_by_day_is_described_in_whole_words():
    table = study(NAMES[:3], replicates=8)
    table["day"] = [f"2024-01-{1 + row // 2:02}" for row in range(len(table))]
    table.loc[[0, 8], "day"] = "2024-02-01"
    found = undula.network(table, by="strain", control="N2", bootstraps=5, shuffles=99)
    assert set(found.pairs["shuffled"]) == {"by day"}
