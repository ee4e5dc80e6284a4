"""Make ``results.zip``. Run this with commit c03ffe0 of Undula on the import path.

The videos are simulated and are not kept. Neither is the report, which is too large.
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

import undula.viewer.desk

import undula
import undula.live.simulated
from undula.io.stored.results_folder import ResultsFolder
from undula.simulate import STRAINS, Rig, simulate

LEFT_OUT = ("report.html", "undula.log", ".locks", ".edits.lock")


def edit(id, kind, track=None, **details):
    desk = undula.viewer.desk.Desk(ResultsFolder("results"))
    marks = desk.opened(id).marks
    tracks = [] if track is None else [list(marks.values())[track]]
    desk.edit(id, {"kind": kind, "tracks": tracks} | details)


def make_study():
    rig, rows = Rig(size_px=(240, 200), fps=8, um_per_px=18), ["file,strain,um_per_px"]
    Path("videos").mkdir()
    for seed, strain in enumerate(["wild type", "wild type", "dumpy", "dumpy"], 1):
        simulation = simulate(STRAINS[strain], rig, worms=1, duration_s=12, seed=seed)
        video = undula.save_simulation(simulation, f"simulated/plate_{seed}.mp4")[0]
        video.rename(f"videos/{video.name}")
        rows.append(f"{video.name},{strain},18")
    Path("videos/sheet.csv").write_text("\n".join(rows) + "\n")
    undula.run("videos", "results", sheet="videos/sheet.csv", feature_set="tierpsy_16", jobs=1)

    live_rig = undula.live.simulated.Simulation(size_px=(320, 240), um_per_px=8, fast=True)
    undula.follow(live_rig.rig(2), "results", duration_s=2, labels={"strain": "wild type"})

    edit("plate_1", "exclude", 0, first=0, last=9)
    edit("plate_2", "flip", 0, first=0, last=95)
    edit("plate_3", "split", 0, first=48, last=48)
    edit("plate_4", "scale", length_px=100, length_um=1900)
    undula.write_report("results", control="wild type", jobs=1)
    undula.find_motifs("results", lengths_s=[1.6], jobs=1)
    undula.embed_recordings("results", draw=True, jobs=1)
    undula.compare("results", by="strain", control="wild type", tables="features", jobs=1)


def what_was_read():
    """Return what this version reads from the folder, for later versions to be tested against."""
    results = undula.load("results")
    tracks = {}
    for recording in results.recordings:
        tracks[recording.id] = [
            [int(track.frame[0]), len(track), track.midline[track.has_midline][0, 0].tolist()]
            for track in results.tracking(recording.id).tracks
        ]
    shapes = {name: results.table(name).shape for name in results.tables}
    return {"tracks": tracks, "tables": shapes}


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name("results.zip")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make_study()
        # A name of the same length can replace the folder's in HDF5 files too.
        neutral = "/data/study".ljust(len(scratch), "_")
        with zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive:
            archive.writestr("expected.json", json.dumps(what_was_read()))
            for path in sorted(Path("results").rglob("*")):
                if path.is_dir() or set(path.parts) & set(LEFT_OUT):
                    continue
                content = path.read_bytes().replace(scratch.encode(), neutral.encode())
                archive.writestr(path.as_posix(), content)
