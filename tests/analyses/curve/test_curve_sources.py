"""Tables as users keep them, results folders, and what `run` does by itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.curves import ASSAYS, simulated
from undula.cli import main

DOSE = ASSAYS["dose, levels shifted"]
PARALYSIS = ASSAYS["time, paralysis"]


def study(assay, **halves):
    return simulated(assay, np.random.default_rng(0), {"N2": assay.half} | halves)


def midpoints(result):
    table = result.parameters
    return table[table["parameter"].isin(["ec50", "half_time"])].set_index("group")


def test_the_command_writes_the_table_and_the_report(tmp_path, capsys):
    table = study(DOSE, **{"<b>unc-38": 12}).rename(columns={"dose": "Levamisole (uM)"})
    table.to_csv(path := tmp_path / "assay.csv", index=False)
    words = ["--over", "Levamisole (uM)", "--by", "strain", "--control", "N2"]
    with pytest.raises(SystemExit, match="0"):
        main(["curve", str(path), "-o", str(tmp_path / "out"), *words])
    written = pd.read_csv(tmp_path / "out/tables/curves.csv")
    first = ["group", "feature", "parameter", "model", "estimate", "low", "high", "p", "q"]
    assert written.columns[:9].tolist() == first
    assert written["parameter"].tolist() == ["ec50", "hill", "top", "bottom"] * 2
    printed = capsys.readouterr().out
    assert "µM (95% CI" in printed
    assert "n = 6 plates on 3 days" in printed
    assert "times that of N2" in printed
    html = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Dose response" in html
    assert "<b>unc-38" not in html


def test_the_figure_shows_every_replicate_on_a_log_axis():
    table = study(DOSE, mutant=12)
    figure = undula.curve(table, control="N2").plot()
    assert figure.layout.xaxis.type == "log"
    assert figure.layout.xaxis.ticktext[0] == "0"
    assert sum(len(trace.y) for trace in figure.data if trace.text is not None) == len(table)


def test_doses_and_times_may_be_typed_with_units():
    table = study(DOSE)
    plain = midpoints(undula.curve(table))
    typed = table["dose"].map(lambda dose: f"{dose:g} uM" if dose >= 1 else f"{dose * 1e3:g} nM")
    found = midpoints(undula.curve(table.assign(dose=typed.replace("0 nM", "vehicle"))))
    assert found["estimate"].item() == pytest.approx(plain["estimate"].item())
    assert found["unit"].item() == "µM"

    table = study(PARALYSIS)
    plain = midpoints(undula.curve(table.rename(columns={"time": "time_min"}), over="time"))
    typed = table["time"].map(lambda time: f"{time} min" if time % 60 else f"{time // 60} h")
    found = midpoints(undula.curve(table.assign(time=typed)))
    assert found[["estimate", "unit"]].equals(plain[["estimate", "unit"]])


@pytest.mark.parametrize("solvent_dose", ["", "0", "0.1%"])
def test_drugs_share_their_vehicle(solvent_dose):
    table = study(replace(DOSE, layout="wells", wells=2, plates=1), weak=20, inert=1e9)
    table["treatment"] = (
        table.pop("strain").replace("N2", "strong").mask(table["dose"] == 0, "DMSO")
    )
    table["dose"] = (table["dose"].astype(str) + " uM").replace("0.0 uM", solvent_dose)
    result = undula.curve(table, over="dose", by="treatment", control="DMSO")
    found = midpoints(result)["estimate"].to_dict()
    assert found == pytest.approx({"strong": 3, "weak": 20, "inert": np.nan}, rel=0.3, nan_ok=True)
    assert result.plot().data[-1].name == "DMSO"
    assert set(result.points.query("dose == 0")["group"]) == set(found)
    assert set(result.parameters.query("q < 0.05")["group"]) == {"strong", "weak"}


def test_strains_are_compared_within_each_drug():
    drugs = {"levamisole": study(DOSE, mutant=15), "aldicarb": study(DOSE, mutant=3)}
    table = pd.concat(drugs, names=["treatment", None]).reset_index(level=0)
    table = table.query("dose > 0 or treatment == 'aldicarb'").reset_index(drop=True)
    table["plate"] += table["treatment"] + table["dose"].astype(str)
    table["response"] += np.random.default_rng(1).normal(size=len(table))
    table.loc[table["dose"] == 0, "treatment"] = "water"
    ratios = midpoints(undula.curve(table, control="N2")).loc["mutant"].set_index("within")["ratio"]
    expected = {"treatment=levamisole": 5, "treatment=aldicarb": 1}
    assert ratios.to_dict() == pytest.approx(expected, rel=0.25)


def test_a_table_may_have_a_column_for_each_time(tmp_path):
    table = study(PARALYSIS, mutant=80)
    wide = table.pivot_table("fraction", ["day", "strain", "plate"], "time")
    wide.columns = [f"paralysed, {time} min" for time in wide.columns]
    wide.reset_index().to_csv(path := tmp_path / "wide.csv", index=False)
    found = midpoints(undula.curve(path, tmp_path / "out", over="time", control="N2"))
    expected = midpoints(undula.curve(table, control="N2"))
    assert found["estimate"].tolist() == pytest.approx(expected["estimate"], rel=1e-3)
    assert found["low"].tolist() == pytest.approx(expected["low"], rel=1e-3)


@pytest.mark.parametrize("column", ["age", "day"])
def test_animals_are_followed_as_they_age(column):
    assay = replace(ASSAYS["time, speed, logistic, shifted"], x=(1, 3, 5, 7, 9, 11, 13), half=7)
    table = study(replace(assay, days=1, plates=6), mutant=5).drop(columns="day")
    table = table.rename(columns={"time": column, "plate": "worm"})
    if column == "age":
        table["day"] = "2026-03-" + (table["age"] + 10).astype(str)
    found = midpoints(undula.curve(table, over=column, control="N2"))
    assert found["estimate"].tolist() == pytest.approx([7, 5], rel=0.1)
    assert found["n"].tolist() == [6, 6]
    assert found.loc["mutant", "q"] < 0.01


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.query("dose < 1"), {"over": "dose"}, "too few for a curve"),
        (lambda table: table.drop(columns="dose"), {}, "no column with 4 or more"),
        (lambda table: table.assign(dose=table["dose"] - 1), {}, "not their logarithms"),
        (lambda table: table.rename(columns={"dose": "x"}), {"over": "x"}, "`kind`"),
        (lambda table: table.assign(dose=table["dose"] - 20), {"kind": "time"}, "4 or more levels"),
        (lambda table: table, {"feature": "respons"}, "'response'"),
        (lambda table: table, {"over": "dse"}, "'dose'"),
        (lambda table: table, {"by": "dose"}, "one column"),
    ],
)
def test_what_cannot_be_fitted_is_refused(change, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.curve(change(study(DOSE)), **options)


@pytest.mark.parametrize("over", ["dose", "time", "stimulus"])
def test_the_shortest_series_and_odd_values_give_a_result(over):
    random = np.random.default_rng(0)
    levels = {"strain": ["N2", "mutant"], "replicate": [1, 2], over: [0, 1, 3, 10]}
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    table["plate"] = table["strain"] + table.pop("replicate").astype(str)
    features = {
        "zero": 0.0,
        "exact step": (table[over] > 2) * 5.5,
        "paralysed": (table[over] > 5) * 1.0,
        "hump": (table[over] == 3) * random.uniform(9, 10, 16),
        "noise": random.normal(size=16),
        "gaps": np.where(np.arange(16) % 5, 10 - table[over] + random.normal(size=16), np.nan),
    }
    result = undula.curve(table.assign(**features), over=over, control="N2", feature=[*features])
    found = result.parameters.set_index("feature")
    assert (found.loc[["zero", "noise"], "model"] == "flat").all()
    assert not (found["q"] < 0.05).any()
    assert len(result.figures) == len(features)


def write_crawler(path, speeds_um_s):
    """Write the midlines of a straight worm, given its speed in each of ten frames a second."""
    heads = np.cumsum(speeds_um_s) / 10
    columns = {"track": 0, "time_s": np.arange(len(heads)) / 10}
    columns |= {f"x{point}_um": heads - 100 * point for point in range(11)}
    columns |= {f"y{point}_um": 0.0 for point in range(11)}
    pd.DataFrame(columns).to_csv(path, index=False)


def test_a_run_opens_with_the_curve_of_its_sheet(tmp_path):
    rows = []
    for plate, pace in enumerate([190, 200, 210]):
        for minutes in (0, 20, 40, 60, 120):
            name = f"plate_{plate}_at_{minutes}.csv"
            write_crawler(tmp_path / name, np.full(30, pace / (1 + (minutes / (35 + plate)) ** 3)))
            rows.append({"file": name, "strain": "N2", "plate": plate, "time_min": minutes})
    pd.DataFrame(rows).to_csv(sheet := tmp_path / "sheet.csv", index=False)
    (names := tmp_path / "names.txt").write_text("speed_50th\n")
    results = undula.run((), tmp_path / "results", sheet=sheet, feature_set=names, jobs=1)
    found = results.table("curves").set_index("parameter").loc["half_time"]
    assert (found["estimate"], found["unit"], found["n"]) == (pytest.approx(36, abs=1), "min", 3)
    assert "Time course" in results.report_path.read_text("utf-8")


def test_time_may_come_from_the_windows_of_one_recording(tmp_path):
    seconds = np.arange(600) / 10
    for plate in range(3):
        write_crawler(tmp_path / f"{plate}.csv", 20 + 200 / (1 + (seconds / (24 + plate)) ** 4))
    inputs, folder = sorted(tmp_path.glob("*.csv")), tmp_path / "results"
    undula.run(inputs, folder, feature_set="tierpsy_8", jobs=1)
    with pytest.raises(undula.InputError, match="--window-s"):
        undula.curve(folder, over="time")
    (names := tmp_path / "names.txt").write_text("speed_50th\n")
    undula.measure(folder, feature_set=names, window_s=6, jobs=1)
    for over in ("time", "window"):
        found = midpoints(undula.curve(folder, over=over)).loc["all"]
        assert (found["estimate"], found["unit"]) == (pytest.approx(25, abs=1), "s")


def test_doses_with_separators_of_thousands_are_not_read_as_decimals():
    table = study(DOSE)
    expected = 1000 * midpoints(undula.curve(table))["estimate"]["N2"]
    table["dose"] = [f"{1000 * float(dose):,.0f} nM" for dose in table["dose"]]
    assert midpoints(undula.curve(table))["estimate"]["N2"] == pytest.approx(expected, rel=0.01)


def test_a_strain_that_was_never_dosed_is_not_the_vehicle_of_another():
    table = study(DOSE, untested=12)
    table = table[(table["strain"] == "N2") | (table["dose"].astype(float) == 0)]
    found, alone = undula.curve(table), undula.curve(table[table["strain"] == "N2"])
    assert found.points["value"].tolist() == alone.points["value"].tolist()
    assert any("No curve is fitted" in text and "untested" in text for text in found.doubts)


def test_counts_of_animals_are_fractions_of_their_total():
    time, total = np.tile([0, 20, 40, 60, 80], 3), np.repeat([20, 40, 100], 5)
    table = pd.DataFrame({"plate": np.repeat([1, 2, 3], 5), "time": time, "total": total})
    table["paralysed"] = np.round(total * 0.75 * time**4 / (time**4 + 40**4))
    found = undula.curve(table, feature="paralysed").parameters.set_index("parameter")["estimate"]
    assert found["final"] == pytest.approx(0.7, abs=0.01)
    assert found["half_time"] == pytest.approx(40 * 2**0.25, rel=0.02)


def test_a_response_that_rises_and_falls_is_not_called_unchanged():
    table = pd.DataFrame({"dose": [0, 1, 3, 10, 30, 100, 300] * 2})
    noise = np.random.default_rng(0).normal(0, 3, len(table))
    peaked = undula.curve(table.assign(speed=np.where(table["dose"] == 10, 200, 100) + noise))
    assert "did not follow a rising or falling curve" in peaked.findings[0]
    assert "did not change" in undula.curve(table.assign(speed=100 + noise)).findings[0]
