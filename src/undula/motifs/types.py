"""Evenly sampled postures, motifs, and the dictionary of motifs."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from undula.model.wording import counted

STEP_S = 0.16
"""The time between samples: every fourth frame at 25 frames per second."""

LENGTHS = (10, 15, 25, 40, 50, 75, 100, 150, 200)
"""The lengths of motifs, in samples: 1.6 to 32 s."""

CHANNELS = 4
"""How many eigenworms describe a posture."""


@dataclass(frozen=True, eq=False)
class Postures:
    """The worms of one replicate as T samples, `STEP_S` apart, with their tracks end to end.

    Attributes
    ----------
    angles
        (T, 48) float32 tangent angles. One row of NaN stands for each gap and each end of a track.
    track, time_s
        (T,) where each sample came from.
    filled_s
        The time that was left out because another program had interpolated it linearly.
    """

    angles: np.ndarray
    track: np.ndarray
    time_s: np.ndarray
    filled_s: float = 0.0


@dataclass(frozen=True, eq=False)
class PostureSummary:
    """A replicate's postures in brief, which is enough to fit eigenworms and plan the search.

    Attributes
    ----------
    moments
        (48, 48) sum of the outer products of the postures.
    runs
        The length of each unbroken run of samples.
    hash
        A hash of the postures.
    """

    moments: np.ndarray
    runs: np.ndarray
    hash: str
    filled_s: float = 0.0

    @property
    def samples(self) -> int:
        """How many postures there are."""
        return int(self.runs.sum())

    @property
    def sort_key(self) -> tuple[float, str]:
        """A key for sorting replicates that ignores their names and is robust to rounding."""
        return float(self.moments.trace()), self.hash

    def windows(self, length: int) -> int:
        """Count the positions at which a motif of `length` samples fits between the gaps."""
        return int(np.maximum(self.runs - length + 1, 0).sum())


@dataclass(frozen=True, eq=False)
class Motif:
    """A stretch of behaviour that a worm repeated.

    Attributes
    ----------
    amplitudes
        (length, 4) float32 eigenworm amplitudes of its second occurrence, in radians.
    lag
        How many samples earlier the first occurrence starts; 0 for a random clip.
    distance
        The root mean square difference between the two, in radians; NaN for a random clip.
    variance
        The variance of the amplitudes over time, averaged over channels and occurrences.
    source, track, start_s
        The replicate, track and time of the second occurrence.
    """

    amplitudes: np.ndarray = field(repr=False)
    lag: int = 0
    distance: float = np.nan
    variance: float = np.nan
    source: str = ""
    track: int = 0
    start_s: float = np.nan

    def __len__(self) -> int:
        return len(self.amplitudes)

    @property
    def duration_s(self) -> float:
        """How long it lasts."""
        return round(len(self) * STEP_S, 6)


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary:
    """Motifs, with all that is needed to measure another study in the same way.

    Attributes
    ----------
    eigenworms, origin
        (48, 4) basis of the amplitudes, and where it came from.
    sided
        Whether the ventral side was known, so that a motif differs from its mirror image.
    spans
        For each length, how many windows one best match is chosen from; 0 for all.
    is_random
        Whether the motifs are random clips.
    """

    motifs: list[Motif]
    eigenworms: np.ndarray
    origin: str = ""
    sided: bool = False
    spans: dict[int, int] = field(default_factory=dict)
    is_random: bool = False

    def __len__(self) -> int:
        return len(self.motifs)

    def __repr__(self) -> str:
        return f"<Dictionary of {counted(len(self), 'random clip' if self.is_random else 'motif')}>"

    @property
    def lengths(self) -> list[int]:
        """The lengths that occur, in samples."""
        return sorted({len(motif) for motif in self.motifs})

    @property
    def names(self) -> list[str]:
        """A name for each motif, such as ``motif_007``."""
        digits = max(3, len(str(len(self))))
        stem = "clip" if self.is_random else "motif"
        return [f"{stem}_{number:0{digits}}" for number in range(1, len(self) + 1)]

    @property
    def hash(self) -> str:
        """A hash of all that the fingerprints depend on."""
        lags = [motif.lag for motif in self.motifs]
        digest = hashlib.sha256(repr((self.sided, sorted(self.spans.items()), lags)).encode())
        for values in (self.eigenworms, *(motif.amplitudes for motif in self.motifs)):
            digest.update(values.tobytes())
        return digest.hexdigest()[:20]
