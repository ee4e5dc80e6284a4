import logging
from dataclasses import replace
from html import escape

import h5py
import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.midline_files import write_midlines
from tests.motifs.twins import crawling
from undula.cli import main
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.profiles import read_profiles
from undula.model.track import Track
from undula.model.tracking import Region, Tracking
from undula.posture.angles import midline_from
from undula.posture.eigenworms import built_in_eigenworms
from undula.study.stored_analyses import StoredAnalyses

FPS = 6.25
BASIS = built_in_eigenworms().vectors[:, :4]
NASTY = "=<b>unc</b>"
SIZES = {"N2": 1, NASTY: 0.6, "lon": 1.05}


def angles(seed, size=1, samples=500):
    return size * crawling(seed, samples) @ BASIS.T


@pytest.fixture(scope="module")
def study():
    strains = [strain for strain in SIZES for _ in range(4)]
    arrays = {f"w{seed}": angles(seed, SIZES[strain]) for seed, strain in enumerate(strains)}
    return arrays, pd.DataFrame({"recording": list(arrays), "strain": strains, "fps": FPS})


@pytest.fixture
def folder(study, tmp_path):
    arrays, labels = study
    for name, values in arrays.items():
        write_midlines(tmp_path / f"{name}.csv", values)
    labels.assign(file=labels["recording"] + ".csv").to_csv(tmp_path / "sheet.csv", index=False)
    done = undula.track(output=tmp_path / "out", sheet=tmp_path / "sheet.csv", control="N2", jobs=1)
    return ResultsFolder(done.path)


class Activities(undula.Progress):
    def __init__(self):
        self.seen = {}

    def start(self, activity, weights):
        self.seen[activity] = len(weights)


def outdated(folder):
    return StoredAnalyses(folder).outdated()


def run(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(["motifs", *map(str, arguments)])
    return ending.value.code


def test_the_command_writes_profiles_a_network_and_moving_worms(study, folder, tab):
    assert run(folder.path, "--by", "Strain", "--bootstraps", 10) == 0
    profiles = read_profiles(folder.table("motifs"))
    assert list(profiles.labels) == ["recording", "strain", "length_unit"]
    assert set(profiles.units.values()) == {"rad", "1/min"}
    from_arrays = undula.find_motifs(study[0], sheet=study[1], control="N2")
    mine = from_arrays.distances.values
    np.testing.assert_allclose(profiles.values[mine.columns], mine, rtol=1e-3)
    assert mine.min().min() > 0.05
    distances = pd.read_csv(folder.table("group_distances"), index_col=0)
    assert distances["N2"].drop("N2").idxmin() == "lon"
    assert pd.read_csv(folder.table("eigenworm_fit"))["captured_4"].min() > 0.99
    assert outdated(folder) == []

    tab.goto(folder.report.as_uri())
    figure = tab.locator("[data-widget=motif]").first
    figure.scroll_into_view_if_needed()
    worm = figure.locator(".worm").first
    before = worm.get_attribute("points")
    tab.wait_for_function(
        "([w, p]) => w.getAttribute('points') != p", arg=[worm.element_handle(), before]
    )
    assert "NaN" not in figure.inner_html()
    assert figure.locator("g text").all_text_contents() == ["motif", "N2", NASTY, "lon"]
    pair = pd.read_csv(folder.table("network_pairs")).iloc[0]
    telling = tab.locator(f"h3:text-is('What best tells {NASTY} from N2') + figure b")
    assert telling.text_content().startswith(pair["measurement_1"].rpartition("_")[0])


def test_only_what_has_changed_is_redone_and_one_bad_recording_fails_alone(folder, tmp_path):
    first = undula.find_motifs(folder.path)
    again = undula.find_motifs(folder.path, progress=(progress := Activities()))
    assert progress.seen == {}
    pd.testing.assert_frame_equal(first.to_frame(), again.to_frame())

    first.save_dictionary(saved := tmp_path / "saved.h5")
    for seed, name in enumerate(("new", "untimed"), 99):
        write_midlines(tmp_path / f"{name}.csv", angles(seed))
    undula.track(tmp_path / "new.csv", folder.path, fps=FPS)
    undula.track(tmp_path / "untimed.csv", folder.path)
    assert outdated(folder) == ["motifs"]
    more = undula.find_motifs(folder.path, dictionary=saved, progress=progress)
    assert progress.seen == {"Reading postures": 2, "Matching motifs": 1}
    assert [("untimed" in each.source, "`fps`" in str(each)) for each in more.failures] == [(1, 1)]
    np.testing.assert_array_equal(more.profiles.values[1:], first.profiles.values)
    assert run(folder.path, "--dictionary", folder.path) == 1


def test_a_changed_label_withholds_the_motifs_and_what_was_made_of_them(folder, tmp_path):
    def in_report():
        report = folder.report.read_text()
        return {name for name, text in methods.items() if escape(text[:60], quote=False) in report}

    def tables_of_motifs():
        tables = map(folder.table, ("motifs", "group_profiles", "comparisons"))
        return {path.stem for path in tables if path.exists() and "motif_0" in path.read_text()}

    motifs = undula.find_motifs(folder.path, by="strain", bootstraps=5)
    methods = {"motifs": motifs.section.methods, "network": motifs.network.section.methods}
    undula.compare(folder.path, tables="motifs")
    assert in_report() == {"motifs", "network"}
    assert tables_of_motifs() == {"motifs", "group_profiles", "comparisons"}

    sheet = tmp_path / "sheet.csv"
    sheet.write_text(sheet.read_text().replace("w11,lon", "w11,N2"))
    undula.write_report(folder.path)
    assert in_report() == tables_of_motifs() == set()
    undula.find_motifs(folder.path)
    assert in_report() == tables_of_motifs() == {"motifs"} and outdated(folder) == ["network"]


def test_the_network_of_motifs_keeps_that_of_features(folder):
    undula.measure(folder.path, feature_set="tierpsy_16")
    of_features = undula.network(folder.path, bootstraps=5).paths["group_distances"].read_bytes()
    notes = []
    progress = Activities()
    progress.note = notes.append
    undula.find_motifs(folder.path, by="strain", bootstraps=5, progress=progress)
    kept = folder.path / "tables/network_of_features/group_distances.csv"
    assert kept.read_bytes() == of_features != folder.table("group_distances").read_bytes()
    assert any("tables/network_of_features" in note for note in notes)


def test_trackings_in_memory_give_the_profiles_of_their_folder(study, folder, tmp_path):
    results, labels = undula.load(folder.path), study[1]
    trackings = {name: results.tracking(name) for name in labels["recording"]}
    stored = undula.find_motifs(results).to_frame().set_index("recording")
    before = sorted(tmp_path.rglob("*"))
    found = undula.find_motifs(trackings, sheet=labels, control="N2", by="strain", bootstraps=5)
    pd.testing.assert_frame_equal(found.to_frame().set_index("recording"), stored, check_like=True)
    assert found.network.distances["N2"].idxmax() == NASTY
    assert found.paths == {} and sorted(tmp_path.rglob("*")) == before

    labels = labels.assign(fps=labels["fps"].where(labels["recording"] != "w0", 1))
    (failure,) = undula.find_motifs(trackings, tmp_path / "written", sheet=labels).failures
    assert failure.source == "w0" and "too few" in failure.cause
    assert len(pd.read_csv(tmp_path / "written/tables/motifs.csv")) == 11


def test_wells_are_the_replicates_that_features_have(tmp_path):
    tracks, frame = [], np.arange(200)
    for id, well in enumerate(["A1", "A1", "B1", None]):
        track = replace(Track.blank(id, frame, frame / FPS), well=well)
        track.midline[:], track.centroid[:] = 80 * midline_from(angles(id, samples=200)), 0
        tracks.append(track)
    wells = [Region(name, 9.0 * np.eye(3, 2)) for name in ("A1", "A2", "B1")]
    write_tracks(tmp_path / "p.h5", Tracking(tracks=tracks, time_s=frame / FPS, wells=wells))
    results = undula.track(tmp_path / "p.h5", tmp_path / "out", fps=FPS)
    found = undula.find_motifs(results)
    pd.testing.assert_frame_equal(
        found.profiles.labels, undula.measure(results.path).profiles.labels
    )
    assert found.table("eigenworm_fit")["posture_s"].tolist() == [64, 0, 32]
    assert found.to_frame()["motif_001_distance"].notna().tolist() == [True, False, True]


@pytest.mark.parametrize("random_clips", [False, True])
def test_names_order_mirrors_and_jobs_change_nothing(study, random_clips):
    arrays, labels = study
    first = undula.find_motifs(
        arrays, sheet=labels, control="N2", random_clips=random_clips, jobs=1
    )
    names = {name: f"x{99 - place}" for place, name in enumerate(arrays)}
    turned = {names[name]: (-1) ** len(name) * arrays[name] for name in reversed(arrays)}
    renamed = labels.replace({"recording": names, "strain": {"N2": "zz"}})
    second = undula.find_motifs(
        turned, sheet=renamed, control="zz", random_clips=random_clips, jobs=3
    )
    np.testing.assert_array_equal(first.profiles.values, second.profiles.values[::-1])
    assert first.most_telling == second.most_telling != []


def test_a_seed_draws_the_same_clips_where_another_computer_rounds_otherwise(study):
    one, other = (
        undula.find_motifs({k: size * v for k, v in study[0].items()}, fps=FPS, random_clips=True)
        for size in (1, 1 + 1e-7)
    )
    np.testing.assert_allclose(one.distances.values, other.distances.values, rtol=1e-4)


def test_known_sides_tell_a_bend_from_its_mirror_image():
    bent = {str(seed): angles(seed) + (-1) ** seed * 5 * BASIS[:, 2] for seed in range(6)}
    labels = pd.DataFrame({"recording": list(bent), "fps": FPS, "ventral_side": "clockwise"})
    sided = undula.find_motifs(bent, sheet=labels, lengths_s=[2])
    assert (sided.distances.values.max() / sided.distances.values.min()).min() > 4
    unsided = undula.find_motifs(bent, fps=FPS, dictionary=sided.dictionary)
    assert (unsided.distances.values.max() / unsided.distances.values.min()).max() < 4
    assert "known ventral sides" in unsided.doubts[0]


def test_amplitudes_angles_and_midlines_are_the_same_input(study):
    some = {name: study[0][name] for name in ("w0", "w1")}
    first, *others = (
        undula.find_motifs({k: form(v) for k, v in some.items()}, fps=FPS, eigenworms=BASIS.T)
        for form in (np.asarray, midline_from, lambda each: [each @ BASIS])
    )
    for other in others:
        np.testing.assert_allclose(other.distances.values, first.distances.values, rtol=1e-3)


def test_short_recordings_use_the_lengths_that_fit(study, tmp_path, caplog):
    alone = undula.find_motifs({"clip": angles(0, samples=130)}, tmp_path / "alone", fps=FPS)
    assert alone.dictionary.lengths == [10, 15, 25, 40, 50]
    assert alone.to_frame()["motif_001_distance"].notna().all()
    assert "built-in" in alone.dictionary.origin
    mixed = undula.find_motifs(study[0] | {"clip": angles(50, samples=100)}, fps=FPS)
    fits = mixed.distances.values.iloc[-1].notna().to_numpy()
    assert set(mixed.table("motif_dictionary")["duration_s"][fits]) == {1.6, 2.4, 4}
    assert any(
        "clip" in text for _, level, text in caplog.record_tuples if level == logging.WARNING
    )


def test_ten_second_clips_give_a_network_and_can_use_a_longer_studys_motifs(study, tmp_path):
    arrays, labels = study
    clips = {name: values[:62] for name, values in arrays.items()}
    found = undula.find_motifs(clips, tmp_path, sheet=labels, by="strain", bootstraps=5)
    assert found.network.distances["N2"].idxmax() == NASTY
    longer = undula.find_motifs(arrays, sheet=labels).dictionary
    others = {"a": angles(70, samples=62), "b": angles(71, samples=62)}
    applied = undula.find_motifs(others, fps=FPS, dictionary=longer)
    assert applied.to_frame()["motif_001_distance"].notna().all()
    assert "shorter than the dictionary's spans" in applied.doubts[0]


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (angles(0), {"fps": None}, "frame rate is unknown"),
        (angles(0), {"fps": 0.5}, "too few"),
        (np.degrees(angles(0)), {}, "radians"),
        (angles(0).T, {}, r"shape \(48, 500\)"),
        (angles(0)[:15], {}, "two stretches of 1.6 s"),
        (np.full((90, 48), np.nan), {}, "two stretches"),
        (["a"], {}, "not numbers"),
        (angles(0), {"by": "strain"}, "no label column 'strain'"),
        (angles(0), {"sheet": pd.DataFrame({"recording": ["b"]})}, "no row"),
        (angles(0), {"sheet": "study.csv"}, "data frame"),
        (angles(0), {"link_share": 0.2}, "`link_share`. Give `by`"),
        (angles(0), {"stretchs": 2}, "no option 'stretchs'"),
        (angles(0), {"lengths_s": [0.1]}, "`lengths_s`"),
        (angles(0), {"eigenworms": BASIS[:, :3]}, "need 4"),
        (angles(0), {"dictionary": __file__}, "not HDF5"),
    ],
)
def test_bad_input_is_refused_with_its_cause(array, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.find_motifs({"a": array}, **{"fps": FPS} | options)


def test_unc_63_is_nearest_to_unc_38(data, tmp_path):
    source = data / "tracks" / "five_strains"
    with h5py.File(source / "amplitudes.h5") as file:
        arrays = {name: values[()] for name, values in file["amplitudes"].items()}
        basis = file["eigenworms"][()]
    labels = pd.read_csv(source / "study.csv")
    undula.find_motifs(arrays, tmp_path, sheet=labels, eigenworms=basis, by="strain")
    distances = pd.read_csv(tmp_path / "tables" / "group_distances.csv", index_col=0)
    assert distances["unc-63"].drop("unc-63").idxmin() == "unc-38"
