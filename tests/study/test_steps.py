import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import grimp
import pytest

import undula
from undula.analyses.recordings import RecordingOptions
from undula.io.stored.hdf5 import writing
from undula.study import fingerprints
from undula.study.fingerprints import NOT_HASHED, State, code_files, code_hash, state_of
from undula.study.progress import Progress
from undula.study.steps import Step


@dataclass(frozen=True)
class CountStep(Step):
    factor: int

    name = "page"

    @classmethod
    def all_code(cls):
        return ("undula.posture",)

    def path(self, stored):
        return stored.folder.recordings / stored.id / "count.h5"

    def inputs(self, stored):
        return stored.tracks_hash, self.factor

    def compute(self, stored, fingerprint):
        with writing(self.path(stored), self.name, {"fingerprint": fingerprint}) as file:
            file["count"] = len(stored.tracking.tracks) // self.factor


def run(**options):
    return undula.run("v", "out", jobs=1, feature_set="tierpsy_8", **options)


def computed():
    """Return the steps of the last recording that the last command worked on."""
    lines = Path("out/undula.log").read_text().rpartition(" start: ")[2].splitlines()
    return next((line.rpartition(": ")[2] for line in lines if " done: " in line), "")


def change_code(monkeypatch, package):
    def changed(code):
        return code_hash(code) + ("changed" if package in code else "")

    monkeypatch.setattr(fingerprints, "code_hash", changed)


def test_a_step_is_computed_only_when_it_is_due(place):
    place("v/a.avi")
    run()
    source = RecordingOptions("out", jobs=1).open(Progress())
    (stored,) = source.load()
    assert CountStep(1).state(stored) is State.MISSING
    source.run_steps([CountStep(1)])
    assert not source.failures
    assert not CountStep(1).ensure(stored)
    assert CountStep(2).state(stored) is State.OTHER_INPUTS
    source.run_steps([CountStep(0)])
    assert "ZeroDivisionError" in source.failures[0].cause


@pytest.mark.parametrize(
    ("package", "steps"),
    [
        ("undula.stats", ""),
        ("undula.report", "page"),
        ("undula.features", "notes, features, summaries, page"),
        ("undula.tracking", "tracks, notes, features, summaries, page"),
    ],
)
def test_a_change_of_code_redoes_the_steps_that_use_it(place, monkeypatch, package, steps):
    place("v/a.avi")
    run()
    change_code(monkeypatch, package)
    run()
    assert computed() == steps


def test_tracks_of_other_code_are_kept_while_their_video_is_away(place, monkeypatch):
    place("v/a.avi")
    before = run().features
    shutil.rmtree("v")
    change_code(monkeypatch, "undula.tracking")
    results = run()
    assert results.failures == []
    assert "tracks" not in computed()
    assert results.features.equals(before)


def test_features_of_other_code_are_read_with_a_warning(place, monkeypatch, caplog):
    place("v/a.avi")
    results = run()
    caplog.clear()
    assert len(results.features) == 1 and "WARNING" not in caplog.text
    change_code(monkeypatch, "undula.features")
    assert len(results.features) == 1 and "earlier version" in caplog.text


def test_any_change_to_a_source_file_changes_the_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SOURCE_FOLDER", tmp_path)
    (tmp_path / "method/inner").mkdir(parents=True)
    hashes = set()
    for name in ("__init__.py", "inner/__init__.py", "inner/weights.json", "inner/weights.json"):
        (tmp_path / "method" / name).write_text("#" * len(hashes))
        hashes.add(code_hash.__wrapped__(("method",)))
    assert len(hashes) == 4


def test_the_first_releases_fingerprints_count_as_other_code():
    assert state_of("0123456789", "abc:def") is State.OTHER_CODE


def test_every_step_names_all_the_code_that_it_imports():
    graph = grimp.build_graph("undula", cache_dir=None, exclude_type_checking_imports=True)
    for module in graph.find_modules_that_directly_import("undula.study.steps"):
        import_module(module)
    steps, missing = Step.__subclasses__(), set()
    for step in steps:
        steps += step.__subclasses__()
        if not step.__module__.startswith("undula."):
            continue
        hashed = code_files(step.all_code())
        for name in graph.find_modules_directly_imported_by(step.__module__):
            if not name.startswith(NOT_HASHED) and not code_files((name,)) <= hashed:
                missing.add(f"{step.__name__} imports {name}")
    assert sorted(missing) == []
