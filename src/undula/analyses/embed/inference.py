"""From a recording's crops to its vectors per frame and per clip."""

from collections.abc import Iterable

import numpy as np

from undula.analyses.embed.clips import steps_of
from undula.analyses.embed.crops import CLIP
from undula.analyses.embed.network import Network
from undula.analyses.embed.presets import POSE_SIZE


def embed_crops(
    network: Network, rows: np.ndarray, pictures: Iterable[np.ndarray], *, clip_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a pose vector for each of `rows`, records of type `CLIP`, and a vector for each.

    `pictures` yields those of `rows` in blocks. Nothing is augmented, and all is in float32, so
    that the same crops give the same vectors on any machine.
    """
    pose, done = np.empty((len(rows), POSE_SIZE), np.float32), 0
    for block in pictures:
        pose[done : done + len(block)] = network.poses(block)
        done += len(block)
    steps = steps_of(rows, pose, network.preset)
    windows = steps.clips(network.preset, clip_s)
    crops, clips = steps.row[windows], np.zeros(len(windows), CLIP)
    first, last = rows[crops[:, 0]], rows[crops[:, -1]]
    clips["track"], clips["coiled"] = first["track"], rows["coiled"][crops].any(axis=1)
    clips["start_frame"], clips["end_frame"] = first["frame"], last["frame"]
    clips["start_s"], clips["end_s"] = first["time_s"], last["time_s"]
    clips["crops"] = crops[:, [0, crops.shape[1] // 2, -1]]
    if network.preset.name == "paper":
        pose /= np.linalg.norm(pose, axis=1, keepdims=True) + 1e-12
    return pose, clips, network.behaviours(steps.tokens, windows)
