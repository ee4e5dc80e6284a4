"""What `undula embed` does to one recording: cut its crops, and embed them."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.analyses import embed
from undula.analyses.embed.cropping import drawn_crops, video_crops
from undula.analyses.embed.crops import plan_crops, upside_down
from undula.analyses.embed.files import (
    read_crop_rows,
    read_weights,
    stream_images,
    write_crops,
    write_embeddings,
)
from undula.analyses.embed.presets import PRESETS, Preset
from undula.analyses.embed.profiles import profile
from undula.io.foreign.formats import holds_tracks
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.model.errors import InputError
from undula.model.track import Track
from undula.model.tracking import Overrides
from undula.study.fingerprints import hash_of as fingerprint
from undula.study.identity import is_unchanged
from undula.study.stages import (
    about_tracks,
    calibration_of,
    corrected_fingerprint,
    frames_of,
    load_tracks,
)

if TYPE_CHECKING:
    from undula.analyses.embed.networks.base import Network

_DRAW_ALL = "give --draw to draw every recording's worms from their midlines"
_CUTTING_SHARE = 0.7


@dataclass(frozen=True)
class Model:
    """A file of weights, what it says of itself, and a mark of its content."""

    path: Path
    about: dict[str, Any]
    mark: str

    @classmethod
    def open(cls, path: Path) -> "Model":
        """Read a file's description, without PyTorch."""
        about = read_weights(path)[1]
        if about.get("preset") not in PRESETS:
            raise InputError(path, "it names no model that Undula has", "Upgrade Undula")
        return cls(path.resolve(), about, hashlib.sha256(path.read_bytes()).hexdigest()[:20])

    @property
    def preset(self) -> Preset:
        """The kind of model."""
        return PRESETS[self.about["preset"]]

    def load(self, device: str) -> "Network":
        """Return a new network with these weights."""
        from undula.analyses.embed.networks import build
        from undula.analyses.embed.networks.base import choose_device

        weights, chosen = read_weights(self.path)[0], choose_device(device)
        try:
            return build(self.preset.name, device=chosen, weights=weights)
        except ValueError as error:
            raise InputError(self.path, str(error), "Train the model again") from None


def crops_mark(entry: Entry, about: dict[str, Any], preset: str, *, drawn: bool) -> str:
    """Return the fingerprint of a recording's crops, given the summary of its tracks."""
    versions = embed.CROP_VERSION
    fps = calibration_of(entry, about).fps
    return fingerprint(corrected_fingerprint(about), fps, preset, drawn, versions)


def vectors_mark(crops: str, model: Model, clip_s: float) -> str:
    """Return the fingerprint of a recording's vectors, given that of its crops."""
    return fingerprint(crops, model.mark, float(clip_s), embed.ALGORITHM_VERSION)


def animal_of(recording: str, labels: dict[str, str]) -> str:
    """Return a name that is the same wherever the labels say that the same worms were filmed."""
    if not (labels.get("worm") or labels.get("plate")):
        return f"{recording} {labels.get('well', '')}".strip()
    named = (f"{name} {labels[name]}" for name in ("plate", "well", "worm") if labels.get(name))
    # A worm may be moved to fresh plates as it ages.
    parts = [f"worm {labels['worm']}"] if labels.get("worm") else named
    return " ".join(filter(None, [labels.get("strain"), labels.get("treatment"), *parts]))


def process(
    *,
    results: str,
    id: str,
    preset: str,
    drawn: bool,
    must_cut: bool,
    weights: str | None,
    clip_s: float,
    device: str,
    on_progress: Callable[[float], None],
) -> None:
    """Cut a recording's crops if they are due, and embed them if `weights` are given."""
    folder = ResultsFolder(results)
    cutting = (_CUTTING_SHARE if weights else 1) * must_cut
    if must_cut:
        entry = folder.read_entry(id)
        _cut(folder, entry, PRESETS[preset], drawn, lambda share: on_progress(cutting * share))
    if weights:
        model = Model.open(Path(weights))
        _embed(
            folder, id, model, clip_s, device, lambda x: on_progress(cutting + (1 - cutting) * x)
        )


def _cut(
    folder: ResultsFolder,
    entry: Entry,
    preset: Preset,
    drawn: bool,
    on_progress: Callable[[float], None],
) -> None:
    about = about_tracks(folder, entry)
    tracking = load_tracks(folder, entry, about)[0]
    plan = plan_crops(tracking, head_up=preset.head_up, need_midline=drawn)
    if drawn:
        blocks = drawn_crops(plan, size_px=preset.size_px, on_progress=on_progress)
    else:
        _check_source(entry)
        blocks = video_crops(
            frames_of(entry, about),
            plan,
            size_px=preset.size_px,
            overrides=Overrides(**entry.overrides),
            on_progress=on_progress,
        )
    summary = {
        "fingerprint": crops_mark(entry, about, preset.name, drawn=drawn),
        "tracks": corrected_fingerprint(about),
        "drawn": drawn,
        "imported": tracking.scene is None and bool(tracking.tracks),
        "replicates": _replicates([well.name for well in tracking.wells], tracking.tracks),
    }
    write_crops(
        folder.crops(entry.id),
        blocks,
        summary,
        size_px=preset.size_px,
        upside_down=upside_down if preset.head_up else lambda rows: np.zeros(len(rows), bool),
    )


def _replicates(wells: list[str], tracks: list[Track]) -> dict[str, list[int]]:
    """Return the tracks of each well, or all under an empty name."""
    named = [*wells, *(track.well for track in tracks if track.well)] or [""]
    members: dict[str, list[int]] = {well: [] for well in named}
    for track in tracks:
        members.get(track.well or "", []).append(int(track.id))
    return members


def _check_source(entry: Entry) -> None:
    if not all(file.exists() for file in entry.files):
        remedy = f"Put it back or run `undula track` on its new place, or {_DRAW_ALL}"
        raise InputError(entry.source, "it is no longer there to take pixels from", remedy)
    if holds_tracks(entry.source):
        cause = "it holds tracks but no pixels, and drawn worms are not mixed with filmed ones"
        other_way = "Film every run" if entry.source.suffix == LIVE_SUFFIX else "Track its video"
        raise InputError(entry.source, cause, f"{other_way}, or {_DRAW_ALL}")
    if not is_unchanged(entry):
        raise InputError(entry.source, "it has changed since it was tracked", "Track it again")


@lru_cache(maxsize=1)
def _network(path: Path, mark: str, device: str) -> "Network":
    return Model.open(path).load(device)


def _embed(
    folder: ResultsFolder,
    id: str,
    model: Model,
    clip_s: float,
    device: str,
    on_progress: Callable[[float], None],
) -> None:
    from undula.analyses.embed.networks.base import embed_crops

    about, rows = read_about(folder.crops(id), "crops"), read_crop_rows(folder.crops(id))

    def images() -> Iterator[np.ndarray]:
        done = 0
        for block in stream_images(folder.crops(id), np.arange(len(rows))):
            yield block
            done += len(block)
            on_progress(done / (len(rows) + 1))

    network = _network(model.path, model.mark, device)
    pose, clips, behaviour = embed_crops(network, rows, images(), clip_s=clip_s)
    profiles = []
    for tracks in about["replicates"].values():
        own = np.isin(clips["track"], tracks)
        profiles.append(profile(pose[np.isin(rows["track"], tracks)], clips[own], behaviour[own]))
    about |= {
        "fingerprint": vectors_mark(about["fingerprint"], model, clip_s),
        "space": fingerprint(model.mark, float(clip_s), about["drawn"], embed.ALGORITHM_VERSION),
        "frames": len(rows),
        "head_up": int(rows["head_up"].sum()),
        "placed": int(np.isfinite(rows["x"]).sum()),
        "clips": len(clips),
    }
    write_embeddings(
        folder.embeddings(id),
        {
            "frames": rows,
            "pose": pose,
            "clips": clips,
            "behaviour": behaviour,
            "profiles": np.array(profiles),
        },
        about,
    )
