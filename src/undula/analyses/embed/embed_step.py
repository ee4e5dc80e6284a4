"""The step from a recording's crops to its vectors."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses.embed import files
from undula.analyses.embed.files import EmbeddingsMetadata, Model
from undula.analyses.embed.profiles import profile
from undula.study.execution.jobs import report_progress
from undula.study.fingerprints import code_hash, hash_of, stored_fingerprint
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording


@dataclass(frozen=True)
class EmbedStep(Step):
    """Writes ``embeddings.h5``. It follows `CropStep`."""

    model: Model
    clip_s: float
    device: str

    name = "embeddings"
    activity = "Embedding"
    code = (
        "undula.analyses.embed.clips",
        "undula.analyses.embed.crops",
        "undula.analyses.embed.files",
        "undula.analyses.embed.networks",
        "undula.analyses.embed.presets",
        "undula.analyses.embed.profiles",
    )

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.embeddings(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        crops = stored_fingerprint(stored.folder.crops(stored.id), "crops")
        return crops, self.model.hash, float(self.clip_s)

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        from undula.analyses.embed.networks.base import embed_crops

        path = stored.folder.crops(stored.id)
        crops, rows = files.crops_metadata(path), files.read_crop_rows(path)

        def images() -> Iterator[np.ndarray]:
            done = 0
            for block in files.stream_images(path, np.arange(len(rows))):
                yield block
                done += len(block)
                report_progress(done / (len(rows) + 1))

        network = _loaded(self.model, self.device)
        pose, clips, behaviour = embed_crops(network, rows, images(), clip_s=self.clip_s)
        profiles = []
        for tracks in crops.replicates.values():
            own_rows, own_clips = np.isin(rows["track"], tracks), np.isin(clips["track"], tracks)
            frames = rows[own_rows], pose[own_rows]
            profiles.append(profile(*frames, clips[own_clips], behaviour[own_clips]))
        metadata = EmbeddingsMetadata(
            **asdict(replace(crops, fingerprint=fingerprint)),
            space=hash_of(self.model.hash, float(self.clip_s), crops.drawn, code_hash(self.code)),
            frames=len(rows),
            head_up=int(rows["head_up"].sum()),
            placed=int(np.isfinite(rows["x"]).sum()),
            clips=len(clips),
        )
        parts = {"frames": rows, "pose": pose, "clips": clips, "behaviour": behaviour}
        files.write_embeddings(self.path(stored), parts | {"profiles": profiles}, metadata)

    def seconds(self, stored: StoredRecording) -> float:
        # A worker takes seconds to import PyTorch, so small studies should stay in this process.
        return 0.01 + 6e-5 * stored.metadata.rows

    def uses_gpu(self) -> bool:
        """Return whether the networks will run on a GPU."""
        from undula.analyses.embed.networks.base import choose_device

        return choose_device(self.device).type != "cpu"


@lru_cache(maxsize=1)
def _loaded(model: Model, device: str) -> Any:
    return model.load(device)
