import io
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from filelock import FileLock

import undula
from tests.commands.fetch.zenodo import Clock, serving
from undula.cli import main
from undula.commands.fetch.command import NeedsConsent
from undula.io.database import connection, listing
from undula.io.tabular.sheet import read_sheet

LARGE = np.random.default_rng(0).bytes(2_500_000)


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    """The loopback server, which also takes the place of the default address."""
    clock = Clock()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNDULA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("ZENODO_TOKEN", raising=False)
    monkeypatch.setattr(connection, "Clock", lambda: clock)
    with serving(clock) as server:
        monkeypatch.setattr(connection, "ZENODO", server.url)
        yield server
    connection._LIMITERS.clear()


def get(**options):
    return undula.fetch(undula.search_database(strains="N2"), "data", jobs=1, **options)


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["fetch", *arguments])
    return stop.value.code


def strains(**criteria):
    return [record.strain for record in undula.search_database(**criteria).records]


def test_names_match_whole_and_conditions_all_hold(zenodo, caplog):
    zenodo.add("N2")
    zenodo.add("AQ2947", strain_description="CGC N2", worm_id=1, days_of_adulthood=4)
    zenodo.add("AQ2932", gene="nca-2;unc-77", allele="gk5;gk9")
    zenodo.add("X1", gene="unc-7", media="liquid drop", sex="male")
    zenodo.add("N2", stage="L4", worm_id=2)
    zenodo.add("N2")["metadata"]["description"] = "<p>Archives of N2 and others.</p>"
    assert strains(strains="n2") == ["N2", "N2"]
    assert "differ in stage: adult (1), L4 (1)" in caplog.text
    assert strains(strains="N2", genes="UNC-77", stage="adult") == ["N2", "AQ2932"]
    assert strains(alleles="gk9,e5") == ["AQ2932"]
    assert "no recording with the allele 'e5'" in caplog.text
    assert strains(age="0-3") == ["N2"]
    assert strains(age=4) == strains(text="CGC N2") == ["AQ2947"]
    assert strains(swimming=True) == strains(sex="male") == ["X1"]
    assert "X1" not in strains(preset="all", swimming=False)


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({}, "what to search for"),
        ({"age": "9-2"}, "days of adulthood"),
        ({"preset": "old"}, "strains, ageing, all"),
        ({"strains": "N2", "per_strain": 0}, "1 or more"),
        ({"strains": "N2", "server": "somewhere"}, "an address"),
    ],
)
def test_a_bad_search_is_refused_before_any_request(zenodo, criteria, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.search_database(**criteria)
    assert not zenodo.log


def test_more_hits_than_can_be_paged_all_come_within_the_rate_limit(zenodo, monkeypatch):
    monkeypatch.setattr(listing, "PAGING_WINDOW", 400)
    zenodo.window = 400
    ids = [zenodo.add("N2")["id"] for _ in range(1010)]
    assert [record.id for record in undula.search_database(preset="all").records] == ids
    assert len(zenodo.log) > 41
    assert not any("refused" in each for each in zenodo.log)


def test_hits_that_cannot_be_reached_are_owned_up_to(zenodo, monkeypatch, caplog):
    monkeypatch.setattr(listing, "PAGING_WINDOW", 50)
    for _ in range(70):
        zenodo.add("N2")
    assert len(strains(strains="N2")) == 50
    assert "counted 20 records that it did not list" in caplog.text


def test_a_search_is_kept_for_a_day_and_a_token_gives_larger_pages(zenodo):
    for _ in range(60):
        zenodo.add("N2")
    assert strains(strains="N2", token="made-up") == strains(strains="N2")
    assert len(zenodo.log) == 1
    assert len(strains(strains="N2", refresh=True)) == 60
    assert len(zenodo.log) == 4


def test_a_search_outlasts_trouble_and_waits_as_it_is_told(zenodo):
    zenodo.add("N2")
    reset = {"X-RateLimit-Reset": int(zenodo.clock.now_s()) + 500}
    zenodo.search_faults = [(429, b"", reset), (429, b"", {"Retry-After": 200}), (429,)]
    zenodo.search_faults += [(502,), (200, b"<html>maintenance")]
    assert strains(strains="N2") == ["N2"]
    assert np.diff([each["time_s"] for each in zenodo.log]).tolist() == [501, 201, 60, 8, 16]
    zenodo.search_faults = [(503,)] * 6
    with pytest.raises(undula.InputError, match="HTTP 503, 6 times"):
        strains(strains="N2", refresh=True)


def test_all_of_zenodo_is_not_taken_for_the_database(zenodo, monkeypatch):
    monkeypatch.setattr(listing, "COMMUNITY", "renamed")
    with pytest.raises(undula.InputError, match="6,000,000 records"):
        strains(preset="all")


def test_the_strain_preset_takes_controls_from_the_mutants_days(zenodo):
    for place in range(60):
        zenodo.add("N2", timestamp=f"2011-11-{9 + place % 2:02}T10:00:00+00:00")
    for odd in ({"food": "no food"}, {"media": "liquid drop"}, {"sex": "male"}, {"stage": "L4"}):
        zenodo.add("DA609", **odd)
    zenodo.add("DA609")
    zenodo.add("CB1")
    table = undula.search_database(preset="strains").table
    assert table.groupby(["strain", "day"]).size().to_dict() == {
        ("DA609", "2011-11-09"): 1,
        ("N2", "2011-11-09"): 21,
    }
    fewer = undula.search_database(preset="strains", per_strain=5).table
    other = undula.search_database(preset="strains", per_strain=5, seed=1).table
    assert {*other.record} != {*fewer.record} < {*table.record}


def test_the_ageing_preset_keeps_whole_lives(zenodo):
    for strain, worm, days in [
        ("OW940", 1, 16),
        ("OW940", 2, 16),
        ("OW956", 1, 15),
        ("OW956", 4, 9),
    ]:
        for day in range(days):
            zenodo.add(strain, worm_id=worm, days_of_adulthood=day, stage="adult" if day else "L4")
    zenodo.add("AQ2947")
    found = undula.search_database(preset="aging")
    assert found.table.worm.value_counts().to_dict() == {
        "OW940-1": 16,
        "OW940-2": 16,
        "OW956-1": 15,
    }
    assert len(undula.search_database(preset="ageing", per_strain=1)) == 31
    assert len(found[found.table.age == "0"]) == len(found[:3]) == 3


def test_a_run_takes_the_sheet_as_it_is(zenodo, simulation, tmp_path):
    with h5py.File(tracks := io.BytesIO(), "w") as file:
        file["coordinates/skeletons"] = simulation.truth.tracks[0].midline * 14
        rows = np.rec.fromarrays([np.ones(40), np.arange(40.0)], names="worm_index,timestamp")
        file["features_timeseries"] = rows
        file["features_timeseries"].attrs.update(fps=10, xy_units="micrometers")
    with h5py.File(video := io.BytesIO(), "w") as file:
        file["mask"] = np.stack([frame.image for frame in simulation])
        file["mask"].attrs.update(fps=10, microns_per_pixel=14)
    contents = {"tracks": tracks.getvalue(), "video": video.getvalue()}
    zenodo.add("N2", gene="-N/A-", strain_description='=HYPERLINK("a"; b), c', **contents)
    others = {kind: content + b"another video" for kind, content in contents.items()}
    zenodo.add("N2", worm_id=7, days_of_adulthood=3, **others)
    for tracks_only in (True, False):
        sheet = get(tracks_only=tracks_only).sheet
        results = undula.run([], f"results {tracks_only}", sheet=sheet, jobs=1)
        table = results.features
        assert not results.failures
        assert (list(table.worm), list(table.age)) == (["", "N2-7"], ["", "3"])
        assert table.genotype[0] == '=HYPERLINK("a"; b), c'
        assert "'=HYPERLINK" in sheet.read_text()
        np.testing.assert_allclose(table.length_50th, simulation.behaviour[0].worm.length_um, 0.05)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_cut_download_is_completed(zenodo, honours_ranges):
    zenodo.add("N2", video=LARGE)
    zenodo.honours_ranges, zenodo.faults = honours_ranges, ["cut"] * (8 if honours_ranges else 2)
    assert get().files[0].read_bytes() == LARGE
    assert zenodo.log[2]["headers"]["Range"] == "bytes=262144-"


def test_a_later_run_carries_on_and_no_part_passes_as_whole(zenodo, tmp_path):
    zenodo.add("N2", video=LARGE)
    zenodo.add("N2")
    zenodo.faults = ["cut", *[(500,)] * 6]
    first = get()
    assert "Record 1000001" in str(first.failures[0])
    assert [row.file for row in read_sheet(first.sheet).entries] == ["videos/N2_1000002.hdf5"]
    assert list(tmp_path.glob("data/videos/N2*")) == [first.files[0].resolve()]
    edited = first.sheet.read_text().replace("OP50", "my own label")
    first.sheet.write_text(edited)
    zenodo.log.clear()
    assert get().files[0].read_bytes() == LARGE
    assert [each["headers"]["Range"] for each in zenodo.log] == ["bytes=262144-"]
    assert first.sheet.read_text().startswith(edited)
    assert len(get(max_gb=0).files) == len(read_sheet(first.sheet).entries) == 2
    assert len(zenodo.log) == 1


@pytest.mark.parametrize("fault", ["altered", "endless"])
def test_wrong_bytes_are_discarded(zenodo, tmp_path, fault):
    zenodo.add("N2")
    zenodo.faults = [fault] * 3
    assert "published checksum" in str(get().failures[0])
    assert not list(tmp_path.glob("data/videos/*N2*"))
    good = (path := get().files[0]).read_bytes()
    path.write_bytes(good[::-1])
    assert get(verify=True).files[0].read_bytes() == good


def test_a_file_that_was_added_to_is_replaced_only_when_asked(zenodo):
    zenodo.add("N2")
    good = (path := get().files[0]).read_bytes()
    path.write_bytes(good + b"a day's annotations")
    assert "`verify`" in str(get().failures[0]) and path.read_bytes().endswith(b"annotations")
    assert get(verify=True).files[0].read_bytes() == good


def test_many_downloads_keep_to_the_rate_limit(zenodo):
    for _ in range(70):
        zenodo.add("N2")
    assert len(get(tracks_only=True).files) == 70
    assert not any("refused" in each for each in zenodo.log)


def test_a_server_that_stays_down_is_given_up(zenodo):
    for _ in range(20):
        zenodo.add("N2")
    zenodo.faults = [(503,)] * 200
    assert "15 more files" in str(get().failures[-1])
    assert len(zenodo.requests("file")) == 30


def test_names_and_links_in_a_record_lead_nowhere(zenodo, tmp_path):
    with serving(zenodo.clock) as other:
        zenodo.links = other.url + "/api/records"
        for name in ("../../up", str(tmp_path / "whole"), "C:\\x\\CON", "a?b#c%2e\n", "é" * 300):
            zenodo.add(name, base=name)
        zenodo.add("N2")
        zenodo.faults = [(302, b"", {"Location": zenodo.links})]
        fetched = undula.fetch(undula.search_database(preset="all")[::-1], "data", jobs=1)
    assert not other.log
    assert "points to another one" in str(fetched.failures[0])
    assert len(fetched.files) == len(list(tmp_path.rglob("data/videos/*.hdf5"))) == 5
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "data"}


def test_a_large_download_needs_consent_and_room(zenodo, tmp_path, monkeypatch):
    zenodo.add("N2")["files"][2]["size"] = 3 * 10**9
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**10))
    with pytest.raises(NeedsConsent, match=r"3\.0 GB"):
        get()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(undula.InputError, match=r"1\.0 GB free"):
        get(max_gb=None)
    assert not zenodo.requests("file")
    assert not (tmp_path / "data").exists()


def test_two_fetches_do_not_share_a_folder(zenodo, tmp_path):
    zenodo.add("N2")
    (tmp_path / "data" / "videos").mkdir(parents=True)
    with FileLock("data/videos/.lock"), pytest.raises(undula.InputError, match="another fetch"):
        get()


def test_the_command_counts_first_and_asks(zenodo, capsys, monkeypatch):
    zenodo.add("N2")["files"][2]["size"] = 2 * 10**9
    zenodo.add("DA609")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**10))
    search = "--server", zenodo.url, "--strain", "N2", "DA609"
    assert command(*search) == 0
    assert "2 strains: 2 recordings, 2.0 GB as videos" in capsys.readouterr().out
    assert command(*search, "-o", "data") == 1
    assert "--yes" in capsys.readouterr().err
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "\n"))
    assert command(*search, "-o", "data") == 1
    assert not zenodo.requests("file")
    assert command(*search, "-o", "data", "--tracks-only") == 0
    assert "study_tracks.csv" in capsys.readouterr().out
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "y\n"))
    assert command(*search, "-o", "data") == 1  # as the size that was listed is not the true one
    assert "study_videos.csv" in capsys.readouterr().out
    assert command("--server", zenodo.url, "--strain", "N3") == 1
