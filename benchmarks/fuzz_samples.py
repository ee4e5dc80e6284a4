"""A small sound file of each format that Undula reads, and how it is read."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
import tifffile

import undula
from tests.io.microscope.test_makers_files import write_lif
from tests.io.microscope.test_tiff_planes import add_index_map, write_pages
from tests.io.trackers.test_pose_files import predictions, write_slp
from undula.analyses.motifs import files as motif_files
from undula.io.discovery import find_sources
from undula.io.stored import edits as edits_file
from undula.io.stored import summaries as summaries_file
from undula.io.stored.analysis import StoredAnalysis, read_analysis, write_analysis
from undula.io.stored.field_types import checked
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.stored.series import read_series, write_series
from undula.io.stored.tracks import read_tracks, write_tracks
from undula.io.tabular.eigenworms import read_eigenworms, write_eigenworms
from undula.io.tabular.name_list import read_name_list
from undula.io.tabular.profiles import read_profiles, write_profiles
from undula.io.tabular.regions import read_regions
from undula.io.tabular.sheet import read_sheet
from undula.io.tabular.tracks import write_tracks_csv
from undula.io.tabular.user_table import read_user_table
from undula.io.trackers.tierpsy_summary import SummaryRow, write_summary_pair
from undula.io.trackers.wcon.writer import write_wcon
from undula.live.rig_file import read_rig
from undula.model.recording import Calibration, Recording
from undula.model.series import TimeSeries
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.model.tracking import Region, Snapshot, StepCount, Tracking
from undula.motifs.types import Dictionary, Motif, Postures
from undula.posture.eigenworms import built_in_eigenworms

FRAMES = 24
NODES = ["head", "neck_1", "middle", "hips", "tail"]
RING = np.array([[0.0, 0], [300, 0], [300, 200], [0, 200]])
IMAGES = np.random.default_rng(0).integers(1, 255, (6, 32, 48), np.uint8)
RECORDING = Recording(
    id="a",
    source="a.mp4",
    calibration=Calibration(fps=10, fps_origin="file", um_per_px=10, um_per_px_origin="sheet"),
    labels={"strain": "N2"},
    well_labels={"A1": {"dose": "1"}},
    stimuli=((1.0, 2.0),),
)
SHEET = """file,strain,well,fps,um_per_px,stimuli,ventral_side
a.mp4,N2,A1,25,12.5,1-2 4-5,cw
a.mp4,unc-63,A2,25,12.5,1-2 4-5,cw
b.mp4,N2,,30,10,,
"""
STAGE = """<configuration><info><stage><steps><equivalent><microns><x>2</x><y>2</y></microns>
<pixels><x>-20</x><y>20</y></pixels></equivalent></steps></stage></info></configuration>"""


@dataclass(frozen=True)
class Format:
    """`write` makes the file `name`, and any that belong with it."""

    name: str
    write: Callable[[Path], Any]
    read: Callable[[Path], Any]


FORMATS: dict[str, Format] = {}


def sample(title: str, name: str, read: Callable[[Path], Any]) -> Callable:
    def register(write: Callable[[Path], Any]) -> Callable:
        FORMATS[title] = Format(name, write, read)
        return write

    return register


def text_sample(title: str, name: str, read: Callable[[Path], Any], text: str) -> None:
    sample(title, name, read)(lambda path: path.write_text(text))


def as_tracks(path: Path) -> None:
    find_sources([path])
    file = undula.read_tracks(path)
    check_tracking(file.tracking)
    assert file.fps is None or 0 < file.fps < np.inf, "the rate"


def check_tracking(tracking: Tracking) -> None:
    """A result that later stages would stumble over is a fault too."""
    assert tracking.time_s.ndim == 1 and not np.isinf(tracking.time_s).any(), "the times"
    for ring in [well.outline for well in tracking.wells] + [tracking.lawn]:
        assert ring is None or (ring.shape[1:] == (2,) and len(ring) > 2), "an outline"
        assert ring is None or np.isfinite(ring).all(), "an outline"
    for track in checked(tracking).with_times(tracking.time_s).on_plate(1).tracks:
        for name, blank in vars(Track.blank(0, track.frame, track.time_s)).items():
            assert not isinstance(blank, np.ndarray) or getattr(track, name).shape == blank.shape


def as_frames(path: Path, **choice: Any) -> None:
    frames = undula.open_frames(path, **choice)
    for image in [*frames.sample(3), *(frame.image for frame in frames)]:
        assert image.ndim == 2 and image.size and image.dtype in (np.uint8, np.uint16), "a frame"
    assert frames.fps is None or 0 < frames.fps < np.inf, "the rate"
    if (frames.seekable_count or 0) > 2:
        list(frames.starting_at(2))


def midlines(points: int = 49) -> np.ndarray:
    x = 150 + 2.0 * np.arange(FRAMES)[:, None] - np.linspace(0, 90, points)
    return np.stack([x, 80 + 8 * np.sin(x / 11)], axis=-1).round(2)


def tracking() -> Tracking:
    time_s = np.arange(FRAMES) / 10
    track = Track.blank(1, np.arange(FRAMES), time_s)
    track.midline[:], track.centroid[:], track.width[:] = midlines(), midlines()[:, 24], 6
    return Tracking(
        tracks=[replace(track, well="A1"), replace(track, id=2)],
        time_s=time_s,
        frame_size=(300, 200),
        steps=[StepCount("size", 3, 1, "too small")],
        snapshots=[Snapshot(0, 1.0, b"jpeg")],
        view_offset=np.zeros((FRAMES, 2)),
        brightness=np.ones(FRAMES),
        wells=[Region("A1", RING)],
        lawn=RING,
    )


def write_hdf5(path: Path, datasets: dict, attributes: dict) -> None:
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, own in attributes.items():
            file[name].attrs.update(own)


def records(**columns: Any) -> np.ndarray:
    return np.rec.fromarrays(np.broadcast_arrays(*columns.values()), names=list(columns))


# Tables that people type

text_sample(
    "sheet", "study.csv", lambda path: [e.path(path) for e in read_sheet(path).entries], SHEET
)
text_sample(
    "regions",
    "regions.csv",
    read_regions,
    "name,shape,x,y,radius,width,height\nspot,circle,5,5,3,,\nbox,rectangle,1,1,,4,4\n"
    "wedge,polygon,0,0,,,\nwedge,polygon,9,0,,,\nwedge,polygon,0,9,,,\n",
)
text_sample(
    "name list",
    "names.csv",
    lambda path: read_name_list(path, {"speed_50th", "length_90th"}.__contains__),
    "feature,why\nspeed_50th,fast\nlength_90th,long\nsped_10th,\n",
)
text_sample(
    "any table",
    "table.csv",
    lambda path: read_user_table(path, "day".__eq__),
    "strain,day,speed,length\n" + "".join(f"N{n % 2},{n},{n}.5,10{n}\n" for n in range(8)),
)


@sample("workbook", "study.xlsx", read_sheet)
def _(path: Path) -> None:
    workbook = openpyxl.Workbook()
    for line in SHEET.splitlines():
        workbook.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    workbook.active.merge_cells("A2:A3")
    workbook.active["D4"].number_format = "0.0"
    workbook.save(path)


def as_eigenworms(path: Path) -> None:
    read_eigenworms(path, origin="a test")


sample("eigenworms", "e.csv", as_eigenworms)(lambda p: write_eigenworms(p, built_in_eigenworms()))
sample("eigenworms npy", "e.npy", as_eigenworms)(
    lambda p: np.save(p, built_in_eigenworms().vectors)
)
text_sample(
    "rig",
    "rig.toml",
    read_rig,
    """camera = {driver = "opencv", device = 0, size_px = [640, 480], fps = 30, fourcc = "MJPG"}
stage = {driver = "grbl", port = "unused", speed_um_s = 900, home_then_um = [1, 1]}
light = {driver = "serial", port = "unused", line = "rts"}
limits = {x_um = [-9000, 9000], y_um = [-9000, 9000]}
control = {gain = 1, region = 0.5, search_s = 6}
calibration = {um_per_px = 4, rotation_deg = 3, backlash_um = [1, 1], settle_s = 0.1}
""",
)


# Other programs' tracks

sample("midline table", "a.csv", as_tracks)(
    lambda path: write_tracks_csv(path, ["a"], [tracking().tracks], unit="px")
)


@sample("WCON of Undula", "a.wcon", as_tracks)
def _(path: Path) -> None:
    write_wcon(path, RECORDING, tracking().on_plate(10), spans=[range(8)], version="0")


@sample("WCON archive", "a.wcon.zip", as_tracks)
def _(path: Path) -> None:
    write_wcon(path, RECORDING, tracking().on_plate(10), spans=[range(3), range(3, 6)], version="0")


@sample("WCON", "a.wcon", as_tracks)
def _(path: Path) -> None:
    x, y = midlines(5)[:3].transpose(2, 0, 1).tolist()
    record = {"id": "1", "t": [0, 1, 2], "x": x, "y": y, "head": "L", "ventral": ["CW"] * 3}
    record |= dict.fromkeys(["ox", "oy", "cx", "cy"], [1, 2, 3])  # noqa: RUF024
    walk = {"px": [4.5, 3.5, 1], "n": [4, 2], "4": "LQ"}
    data = [record | {"walk": [walk] * 3}, record | {"id": "2", "px": x, "py": y, "ptail": 2}]
    units = {key: "mm" for start in ("", "o", "c", "p") for key in (f"{start}x", f"{start}y")}
    units |= {"t": "0.04*s", "temperature": "F"}
    metadata = {"temperature": 68, "software": {"name": "x"}, "@OMG": {"ventral_side": "clockwise"}}
    path.write_text(json.dumps({"units": units, "metadata": metadata, "data": data}))


def poses() -> pd.DataFrame:
    values = np.dstack([midlines(len(NODES)), np.ones((FRAMES, len(NODES)))]).reshape(FRAMES, -1)
    levels = {"scorer": ["DLC"], "bodyparts": NODES, "coords": ["x", "y", "likelihood"]}
    return pd.DataFrame(
        values, columns=pd.MultiIndex.from_product([*levels.values()], names=levels)
    )


sample("DeepLabCut table", "a.csv", as_tracks)(lambda path: poses().to_csv(path))


@sample("DeepLabCut", "a.h5", as_tracks)
def _(path: Path) -> None:
    table = poses()
    datasets = {"df/axis1": table.index, "df/block0_values": table}
    for place, (level, codes) in enumerate(
        zip(table.columns.levels, table.columns.codes, strict=True)
    ):
        datasets[f"df/block0_items_level{place}"] = np.array([*level], "S")
        datasets[f"df/block0_items_label{place}"] = codes
    write_hdf5(path, datasets, {"df": {"pandas_type": "frame", "block0_items_nlevels": 3}})


@sample("DeepLabCut rows", "a.h5", as_tracks)
def _(path: Path) -> None:
    rows = np.zeros(FRAMES, [("index", "i8"), ("values_block_0", "f8", 3 * len(NODES))])
    rows["index"], rows["values_block_0"] = range(FRAMES), poses()
    labels = "(l" + "".join("(V{}\nV{}\nV{}\nta".format(*label) for label in poses()) + "."
    kinds = {"values_block_0_kind": np.bytes_(labels)}
    write_hdf5(path, {"df/table": rows}, {"df": {"pandas_type": "frame_table"}, "df/table": kinds})


@sample("SLEAP", "a.h5", as_tracks)
def _(path: Path) -> None:
    names = {"node_names": np.array(NODES, "S"), "track_names": np.array(["track_0"], "S")}
    axes = json.dumps(["track", "frame", "node", "xy"])
    write_hdf5(path, names | {"tracks": midlines(len(NODES))[None]}, {"tracks": {"dims": axes}})


@sample("SLEAP table", "a.csv", as_tracks)
def _(path: Path) -> None:
    columns = {f"{node}.{axis}": values for (_, node, axis), values in poses().items()}
    pd.DataFrame({"track": "t", "frame_idx": range(FRAMES)} | columns).to_csv(path, index=False)


TIERPSY = {"fps": 10.0, "microns_per_pixel": 10.0, "ventral_side": "clockwise"}
WELLS = records(x_min=[0], x_max=300, y_min=0, y_max=200, well_name=b"A1", is_good_well=1)


def tierpsy_tables() -> dict[str, Any]:
    rows, (x, y) = np.arange(FRAMES), midlines()[:, 24].T
    numbers = dict.fromkeys(["frame_number", "timestamp_raw", "skeleton_id"], rows)
    marks = dict.fromkeys(["worm_index_joined", "worm_label", "is_good_skel"], 1)
    return {
        "trajectories_data": records(**numbers, **marks, coord_x=x, coord_y=y),
        "blob_features": records(coord_x=x, coord_y=y, **dict.fromkeys(SILHOUETTE_MEASURES, 1.0)),
        "timestamp/raw": rows,
        "timestamp/time": rows / 10,
        "fov_wells": WELLS,
        "food_cnt_coord": RING,
        "experiment_info": np.bytes_('{"ventral_side": "clockwise"}'),
    }


def bodies(*names: str) -> dict[str, np.ndarray]:
    arrays = midlines(), midlines() - [0, 3], midlines() + [0, 3], np.full((FRAMES, 49), 6.0)  # noqa: RUF005
    return dict(zip(names, arrays, strict=True))


def coordinates() -> dict[str, np.ndarray]:
    names = "skeletons", "ventral_contours", "dorsal_contours", "widths"
    return bodies(*(f"coordinates/{name}" for name in names))


@sample("Tierpsy skeletons", "a_skeletons.hdf5", as_tracks)
def _(path: Path) -> None:
    datasets = bodies("skeleton", "contour_side1", "contour_side2", "contour_width")
    datasets |= tierpsy_tables() | {"stage_movement/stage_vec": np.zeros((FRAMES, 2))}
    stage = {"has_finished": 1, "microns_per_pixel_scale": [10, -10], "rotation_matrix": np.eye(2)}
    write_hdf5(path, datasets, {"trajectories_data": TIERPSY, "stage_movement": stage})


@sample("Tierpsy featuresN", "a_featuresN.hdf5", as_tracks)
def _(path: Path) -> None:
    write_hdf5(path, tierpsy_tables() | coordinates(), {"trajectories_data": TIERPSY})


@sample("Tierpsy features", "a_features.hdf5", as_tracks)
def _(path: Path) -> None:
    rows = {"features_timeseries": records(timestamp=np.arange(FRAMES), worm_index=1.0)}
    write_hdf5(path, rows | coordinates(), {"features_timeseries": TIERPSY})


@sample("Tierpsy summary", "features_summary.csv", undula.read_tierpsy_summary)
def _(path: Path) -> None:
    pair = write_summary_pair(
        [path.with_name("a.hdf5"), path.with_name("b.hdf5")],
        [[SummaryRow(9, "A1", np.array([1, 0]))], [SummaryRow(9, "A2", np.array([0, 1]))]],
        folder=path.parent,
        names=["speed_50th", "length_90th"],
        length_unit="um",
    )
    for file, name in zip(pair, [path.name, "filenames_summary.csv"], strict=True):
        file.rename(file.with_name(name))


@sample("Worm Tracker features", "a_features.mat", as_tracks)
def _(path: Path) -> None:
    resolution = {"fps": 10.0, "micronsPerPixels": {"x": -4.0, "y": 4.0}}
    info = {"video": {"resolution": resolution, "annotations": {"frames": np.ones(FRAMES)}}}
    info["experiment"] = {"worm": {"ventralSide": "clockwise"}}
    worm = {"posture": {"skeleton": dict(zip("xy", midlines().T, strict=True))}}
    scipy.io.savemat(path, {"worm": worm, "info": info})


# Frames


def write_video(path: Path, codec: str = "mpeg4") -> None:
    with av.open(path, "w", container_options={"fflags": "+bitexact"}) as file:
        stream = file.add_stream(codec, 10)
        stream.codec_context.height, stream.codec_context.width = IMAGES.shape[1:]
        stream.codec_context.pix_fmt = "gray" if codec == "gif" else "yuv420p"
        for image in IMAGES:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        file.mux(stream.encode())


for suffix, codec in dict(avi="mpeg4", mp4="libx264", mkv="ffv1", wmv="wmv2", gif="gif").items():  # noqa: C408
    sample(suffix, f"a.{suffix}", as_frames)(lambda path, codec=codec: write_video(path, codec))
for suffix in ("png", "jpg", "bmp"):
    sample(suffix, f"a.{suffix}", as_frames)(
        lambda path: cv2.imencode(path.suffix, IMAGES[0])[1].tofile(path)
    )


@sample("ImageJ TIFF", "a.tif", as_frames)
def _(path: Path) -> None:
    stated = {"axes": "TYX", "finterval": 0.125, "unit": "um"}
    tifffile.imwrite(path, IMAGES, imagej=True, truncate=True, resolution=(2, 2), metadata=stated)


@sample("OME-TIFF", "a.tif", as_frames)
def _(path: Path) -> None:
    stated = {"axes": "TYX", "TimeIncrement": 0.125, "PhysicalSizeX": 2.5}
    tifffile.imwrite(path, IMAGES[:2], ome=True, compression="zlib", tile=(16, 16), metadata=stated)


@sample("Micro-Manager stack", "a.tif", as_frames)
def _(path: Path) -> None:
    tags = [{"FrameIndex": index, "ElapsedTime-ms": 125 * index} for index in range(len(IMAGES))]
    write_pages(path, zip(IMAGES, tags, strict=True))
    add_index_map(path, [(0, 0, index, 0) for index in range(len(IMAGES))])


sample("LIF", "a.lif", partial(as_frames, position="A1", channel=1))(write_lif)


@sample("SLEAP project", "a.slp", as_tracks)
def _(path: Path) -> None:
    write_slp(path, predictions(midlines(9)))


@sample("Tierpsy masked video", "a.hdf5", as_frames)
def _(path: Path) -> None:
    datasets = {"mask": IMAGES, "mean_intensity": IMAGES.mean(axis=(1, 2)), "fov_wells": WELLS}
    datasets |= {"timestamp/raw": np.arange(6), "timestamp/time": np.arange(6) / 10}
    log = records(stage_time=[0, 0.3], stage_x=[0.0, 50], stage_y=0.0)
    write_hdf5(path, datasets | {"xml_info": np.bytes_(STAGE), "stage_log": log}, {"mask": TIERPSY})


@sample("Worm Tracker video", "a.avi", as_frames)
def _(path: Path) -> None:
    write_video(path)
    path.with_suffix(".info.xml").write_text(STAGE)
    header = "Real Time,Media Time,Location Type,Centroid/Stage/Speed X,Centroid/Stage/Speed Y\n"
    rows = [f"2011/02/22,00:00:00.{tenths},STAGE,{9 * tenths},5\n" for tenths in (0, 2, 4)]
    path.with_suffix(".log.csv").write_text(header + "".join(rows))


@sample("Loopbio store", "metadata.yaml", as_frames)
def _(path: Path) -> None:
    path.write_text("__store: {class: VideoImgStore, version: 2, encoding: null}")
    for chunk in ("000000.avi", "000001.avi"):
        write_video(path.with_name(chunk))
    np.savez(path.with_name("000000.npz"), frame_time=np.arange(6) / 10)
    path.with_name("000001.yaml").write_text(f"frame_time: {[n / 10 for n in range(6, 12)]}")


# A results folder


@sample("profile table", "features.csv", read_profiles)
def _(path: Path) -> None:
    about = {"speed": ("um/s", "how fast"), "length": ("um", "how long")}
    labels = [{"recording": name} for name in "ab"]
    write_profiles(path, labels, np.eye(2), label_meanings={"recording": "id"}, measurements=about)


@sample(
    "settings", "settings.toml", lambda path: checked(ResultsFolder(path.parent).read_settings())
)
def _(path: Path) -> None:
    settings = Settings(features={"window_s": 5}, feature_names=["a"], control={"strain": "N2"})
    ResultsFolder(path.parent).write_settings(settings)


def as_entry(path: Path) -> None:
    checked(ResultsFolder(path.parents[2]).read_entry("a"))


@sample("recording", "recordings/a/recording.json", as_entry)
def _(path: Path) -> None:
    entry = Entry(recording=RECORDING, images=["a1.png"], options={"fps": 10.0}, notes=["Note."])
    ResultsFolder(path.parents[2]).write_entry(entry)


@sample("analysis", "compare.json", lambda path: checked(read_analysis(path)))
def _(path: Path) -> None:
    section = {"name": "compare", "title": "Title", "findings": ["One."], "blocks": [{"kind": "a"}]}
    record = StoredAnalysis(
        command="compare", order=1, section=section, made_from={"features": "a"}
    )
    write_analysis(path, record)


@sample("edits", "edits.jsonl", lambda path: checked(edits_file.read_history(path)))
def _(path: Path) -> None:
    trail = [[0, 5.0, 5.0], [9, 6.0, 6.0]]
    joints = [{"frame": 4, "before": trail, "after": trail}]
    for id, fields in enumerate(
        [
            {"kind": "exclude", "tracks": [1], "last": 9, "seen": 9, "size": 90, "trail": trail},
            {"kind": "split", "tracks": [1], "size": 90, "joints": joints},
            {"kind": "scale", "um_per_px": 10, "replaces": [12.5]},
            {"kind": "region", "name": "spot", "shape": "circle", "numbers": [5, 5, 3]},
        ]
    ):
        edits_file.add_edit(path, edits_file.Edit(id=str(id), **fields))
    edits_file.set_undone(path, "0", True)


def write_own_tracks(path: Path) -> None:
    write_tracks(path, tracking(), {"fps": 10, "um_per_px": 10, "ticks": [*range(FRAMES)]})


sample("tracks as input", "tracks.h5", as_tracks)(write_own_tracks)
sample("tracks", "tracks.h5", read_tracks)(write_own_tracks)


@sample("time series", "features.h5", read_series)
def _(path: Path) -> None:
    tick = np.arange(5)
    series = TimeSeries(track=1, tick=tick, time_s=tick / 2, columns={"a": tick / 3}, unit="um")
    write_series(path, [series, replace(series, track=2)], {})


def as_summaries(path: Path) -> None:
    summaries_file.read_keys(path, "features")
    summaries_file.read_values(path, "features")


@sample("summaries", "summaries.h5", as_summaries)
def _(path: Path) -> None:
    rows = summaries_file.TableRows([{"well": "A1"}], ["a", "b"], np.ones((1, 2)))
    summaries_file.write_summaries(path, {"features": rows}, {})


def as_postures(path: Path) -> None:
    motif_files.read_summaries(path)
    motif_files.read_postures(path, 0)


@sample("postures", "motifs.h5", as_postures)
def _(path: Path) -> None:
    postures = Postures(np.zeros((9, 48), np.float32), np.ones(9, int), np.arange(9.0))
    motif_files.write_postures(path, {"": postures}, {"head_unknown": False})


def as_dictionary(path: Path) -> None:
    dictionary = checked(motif_files.read_dictionary(path))
    assert all(each.amplitudes.shape[1:] == (4,) for each in dictionary.motifs), "a motif's shape"
    assert all(np.isfinite(each.amplitudes).all() for each in dictionary.motifs), "a motif's values"


@sample("motif dictionary", "motif_dictionary.h5", as_dictionary)
def _(path: Path) -> None:
    motifs = [Motif(np.ones((length, 4), np.float32), 9, 0.1, 1.0, "a") for length in (5, 8)]
    basis = built_in_eigenworms().vectors[:, :4]
    motif_files.write_dictionary(path, Dictionary(motifs, basis, "built-in", spans={5: 0, 8: 9}))
