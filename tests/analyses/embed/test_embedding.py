import io
import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")

import undula  # noqa: E402
from undula.analyses.embed import study_training  # noqa: E402
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, read_weights, write_weights  # noqa: E402
from undula.analyses.embed.maps import _label_colourings  # noqa: E402
from undula.cli import main  # noqa: E402
from undula.model.figures import group_colours  # noqa: E402
from undula.report.widget_charts import interactive_content  # noqa: E402
from undula.simulate import WILD_TYPE, Rig, simulate  # noqa: E402
from undula.simulate.variety import aged  # noqa: E402
from undula.study.fingerprints import hash_of  # noqa: E402

RIG = Rig(size_px=(200, 160), fps=8, um_per_px=16)
STRAIN = "<b>N2</b>"
REVERSAL = [(5, "reversal")]


class News(undula.Progress):
    def __init__(self, stop_at=None):
        self.heard, self.stop_at = [], stop_at

    def note(self, text):
        self.heard.append(text)

    def start(self, activity, weights):
        self.heard.append((activity, *weights))

    def advance(self, name, fraction):
        if (name, fraction) == self.stop_at:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """One worm young and old, and another young one in dark field. The young ones reverse."""
    folder = tmp_path_factory.mktemp("embedding")
    lively = replace(WILD_TYPE.without_events(), reversal_s=4)
    for seed, (name, strain, rig, script) in enumerate(
        [
            ("young", lively, RIG, REVERSAL),
            ("old", aged(lively, 20), RIG, ()),
            ("other", lively, replace(RIG, polarity="bright"), REVERSAL),
        ]
    ):
        recording = simulate(strain, rig, duration_s=21, seed=seed, script=script)
        undula.save_simulation(recording, folder / f"{name}.avi")
    (folder / "sheet.csv").write_text(
        "file,strain,worm,age,um_per_px\n"
        f"young.avi,{STRAIN},1,day 1,16\nold.avi,{STRAIN},1,day 20,16\nother.avi,unc,2,day 1,16\n"
    )
    undula.run([], folder / "out", sheet=folder / "sheet.csv", jobs=1)
    return folder, undula.embed_recordings(folder / "out", colour_by=["speed_50th"], jobs=1)


@pytest.fixture
def study(original, tmp_path, monkeypatch):
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_profiles_have_the_replicates_and_labels_of_the_features(original):
    folder, found = original
    profiles = found.profiles
    pd.testing.assert_frame_equal(profiles.labels, undula.load(folder / "out").profiles.labels)
    assert profiles.values.shape == (3, 594) and profiles.values.notna().all(axis=None)
    breadth = dict(
        zip(profiles.labels["recording"], profiles.values["repertoire_breadth"], strict=True)
    )
    assert breadth["old"] < 0.7 * min(breadth["young"], breadth["other"])
    assert not found.failures and not found.doubts


def test_vectors_per_frame_and_per_clip(original):
    frames, clips = original[1].frames("young"), original[1].clips("young")
    assert frames["frame"].tolist() == list(range(168)) and "pose_63" in frames
    assert clips["start_s"].tolist() == pytest.approx(list(range(20))) and "behaviour_127" in clips
    assert original[1].crops([5, -1], "young").shape == (2, 48, 48)
    with pytest.raises(undula.InputError, match="old, other, young"):
        original[1].frames()


def test_the_clip_most_like_a_reversal_is_a_reversal_on_another_rig(original, capsys):
    found = undula.similar_clips(original[1], "young", time_s=6.5, count=4, elsewhere=True)
    assert found.loc[0, "recording"] == "other" and 4 <= found.loc[0, "start_s"] <= 9
    assert found["distance"].is_monotonic_increasing and found.loc[0, "strain"] == "unc"
    with pytest.raises(SystemExit, match="0"):
        main(["embed", str(original[1].path), "--similar-to", "young", "--time-s", "2"])
    listed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert len(listed) == 10 and not len(listed.query("recording == 'young' and start_s < 2.5"))
    with pytest.raises(undula.UndulaError, match=r"no clip at 90 s. The nearest starts at 19.0"):
        undula.similar_clips(original[1], "young", time_s=90)


def test_only_what_changed_is_done_again_and_stored_crops_need_no_video(study):
    (study / "young.avi").unlink()
    news = News()
    undula.embed_recordings("out", progress=news, jobs=1)
    assert not [each for each in news.heard if isinstance(each, tuple)]
    longer = undula.embed_recordings("out", clip_s=8, jobs=1)
    assert not longer.failures and longer.clips("young")["start_s"].tolist() == [0, 4, 8, 12]


def as_the_first_release_stored_them(results):
    """Give crops and vectors the fingerprints of version numbers, in place of hashes of code."""
    for recording in results.recordings:
        stored = results.stored(recording.id)
        crops = hash_of(stored.tracks_hash, stored.calibration.fps, "compact", False, (1, 3))
        for path in stored.folder.crops(stored.id), stored.folder.embeddings(stored.id):
            with h5py.File(path, "r+") as file:
                metadata = json.loads(file.pop("about")[()]) | {"fingerprint": crops}
                file["about"] = json.dumps(metadata)


def test_crops_of_the_first_release_serve_without_their_video_while_their_inputs_hold(
    study, original
):
    as_the_first_release_stored_them(undula.load("out"))
    (study / "young.avi").unlink()
    for path in study.glob("out/recordings/*/recording.json"):
        path.write_text(path.read_text().replace(original[0].name, "gone"))
    assert len(undula.similar_clips("out", "young", time_s=6)) == 10
    news = News()
    found = undula.embed_recordings("out", progress=news, jobs=1)
    assert ("Cutting out worms", "old", "other") in news.heard and not found.failures
    pd.testing.assert_frame_equal(found.profiles.values, original[1].profiles.values)
    (failure,) = undula.embed_recordings("out", fps=9, jobs=1).failures
    assert "young" in failure.source and "no longer there" in failure.cause


def test_a_search_takes_no_options_of_embedding(original, capsys):
    for arguments, message in (
        (["--time-s", "2", "--train"], "Leave out --train"),
        (["--similar-to", "young"], "with --time-s"),
    ):
        with pytest.raises(SystemExit, match="1"):
            main(["embed", str(original[1].path), *arguments])
        assert message in capsys.readouterr().err


def test_a_missing_or_changed_video_fails_alone_and_drawing_is_for_all(study, original):
    for name in ("young", "old"):
        (study / "out/recordings" / name / "crops.h5").unlink()
    (study / "young.avi").unlink()
    shutil.copy("other.avi", "old.avi")
    # The originals are where the results remember them to be.
    for path in study.glob("out/recordings/*/recording.json"):
        path.write_text(path.read_text().replace(original[0].name, "gone"))
    found = undula.embed_recordings("out", jobs=1)
    causes = sorted(failure.cause for failure in found.failures)
    assert "has changed" in causes[0] and "no longer there" in causes[1]
    assert found.profiles.labels["recording"].tolist() == ["other"]
    drawn = undula.embed_recordings("out", draw=True, jobs=1)
    assert len(drawn.recordings) == 3 and "drawn on their midlines" in drawn.findings[0]


def test_imported_tracks_are_drawn_but_never_mixed_with_pixels(study):
    undula.track("young_truth.h5", "imported", jobs=1)
    found = undula.embed_recordings("imported", jobs=1)
    assert len(found.clips()) == 20 and "were drawn" in found.doubts[0]
    undula.track("old.avi", "imported", jobs=1)
    mixed = undula.embed_recordings("imported", jobs=1)
    assert mixed.recordings == ["old"] and "--draw" in mixed.failures[0].remedy


def test_wells_are_replicates_and_an_empty_plate_has_an_empty_row(tmp_path):
    rig = replace(RIG, size_px=(520, 260), arena="square", wells=(1, 2))
    undula.save_simulation(simulate(rig=rig, worms=2, duration_s=4), tmp_path / "in/wells.avi")
    undula.save_simulation(simulate(rig=RIG, worms=0, duration_s=1), tmp_path / "in/empty.avi")
    results = undula.run(sorted(tmp_path.glob("in/*.avi")), tmp_path / "out", jobs=1)
    found = undula.embed_recordings(results, jobs=1)
    pd.testing.assert_frame_equal(found.profiles.labels, results.profiles.labels)
    assert found.profiles.labels["well"].tolist() == ["", "A1", "A2"]
    assert found.profiles.values["behaviour_000_50th"].notna().tolist() == [False, True, True]
    assert not found.failures and found.doubts[0].startswith("empty: no whole worm")


def test_a_group_keeps_its_colour_in_the_maps_if_another_has_no_dots():
    labels = [{"strain": name} for name in ("dpy-5", "N2", "unc-9")]
    owner = np.array([0, 1])
    content = {"owner": owner.tolist(), "colourings": _label_colourings(labels, owner + 1, owner)}
    (strain,) = interactive_content({"script": "embedding", "content": content})["colourings"]
    elsewhere = group_colours(row["strain"] for row in labels)
    assert [group["colour"] for group in strain["groups"]] == [elsewhere["N2"], elsewhere["unc-9"]]


def test_too_few_frames_a_second_leave_only_poses(study):
    found = undula.embed_recordings("out", fps=1, jobs=1)
    values = found.profiles.values
    assert values.filter(like="pose").notna().all(axis=None)
    assert values.filter(like="behaviour").isna().all(axis=None)
    assert "2.5 frames a second" in found.doubts[0]


def test_training_resumes_is_kept_and_can_be_used_again(study, monkeypatch):
    monkeypatch.setattr(study_training, "CHECKPOINT_INTERVAL_S", 0)
    config = {"fine_tune": True, "pose_steps": 4, "behaviour_steps": 3, "jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        undula.embed_recordings("out", progress=News(stop_at=("pose", 0.5)), **config)
    news = News()
    found = undula.embed_recordings("out", progress=news, **config)
    assert "Training resumes after 2 steps." in news.heard
    assert [*(study / "out/models").iterdir()] == [found.weights]
    assert "fine-tuned" in found.findings[0] and "1 of 2 animals" in found.findings[1]
    assert not found.doubts
    assert undula.embed_recordings("out", progress=news, **config).weights == found.weights
    assert any("used again" in text for text in news.heard)
    values, resumed = found.profiles.values, found.weights.read_bytes()
    found.weights.unlink()
    assert undula.embed_recordings("out", **config).weights.read_bytes() == resumed  # unbroken
    assert not undula.embed_recordings("out", jobs=1).profiles.values.equals(values)
    assert undula.embed_recordings("out", weights=found.weights, jobs=1).profiles.values.equals(
        values
    )


def test_weights_load_only_from_fitting_safetensors(study):
    torch.save({"weight": torch.ones(3)}, "model.pt")
    with pytest.raises(undula.InputError, match="not safetensors"):
        undula.embed_recordings("out", weights="model.pt")
    arrays, about = read_weights(BUILT_IN_WEIGHTS)
    arrays.popitem()
    write_weights(study / "short.safetensors", arrays, about)
    with pytest.raises(undula.InputError, match="not those of the compact model"):
        undula.embed_recordings("out", weights="short.safetensors", jobs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip_s": 3}, "give 2, 4 or 8"),
        ({"preset": "paper"}, "give `train`"),
        ({"train": True, "fine_tune": True}, "starts from nothing"),
        ({"train": True, "pose_steps": 0}, "give 1 or more"),
        ({"pose_steps": 5}, "is for training"),
        ({"colour_by": "sped"}, "nearest: speed"),
        ({"device": "abacus"}, "give one of auto"),
    ],
)
def test_mistakes_are_named(original, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.embed_recordings(original[1].path, **options)


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setattr("undula.analyses.embed.options.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="1"):
        main(["embed", "anywhere"])
    assert 'pip install ".[embed]"' in capsys.readouterr().err


def test_the_report_maps_colours_paths_and_pictures(original, tab):
    tab.goto(original[1].report_path.as_uri())
    holder = tab.locator("[data-widget=embedding]").first
    holder.scroll_into_view_if_needed()
    colours, paths = (holder.locator("select").nth(place) for place in range(2))
    colours.wait_for()
    assert {"strain", "age", "speed", "speed_50th"} <= {
        *colours.locator("option").all_inner_texts()
    }
    assert paths.locator("option").all_inner_texts() == [f"{STRAIN} worm 1", "no animal"]
    chart = holder.locator(".js-plotly-plot")
    assert STRAIN in chart.locator(".legendtext").all_text_contents()
    assert chart.evaluate("chart => chart.data.at(-1).text") == ["day 1", "day 20"]
    colours.select_option("speed")
    speeds = np.array(chart.evaluate("chart => chart.data[0].marker.color"))
    assert speeds.min() < -100 and speeds.max() > 100
    chart.evaluate("chart => chart.emit('plotly_hover', {points: [{customdata: 59}]})")
    assert holder.locator("p").inner_text().endswith("track 1, 19 s")
    shades = holder.locator("canvas").last.evaluate(
        "canvas => [...canvas.getContext('2d').getImageData(0, 0, 48, 48).data]"
    )
    assert min(shades[::4]) < 70 and abs(np.median(shades[::4]) - 127) < 3
