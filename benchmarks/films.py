"""Well-filmed recordings, and the ways in which `benchmarks.filming` films them worse."""

import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

import undula
from benchmarks.clips import clip
from undula.io.atomic import replacing
from undula.io.video.frames import spread
from undula.model.frames import Frame
from undula.model.tracking import Tracking
from undula.posture.polyline import lengths
from undula.simulate import SWIMMER, WILD_TYPE, Rig, Strain, simulate
from undula.tracking import track_frames

CACHE = Path(tempfile.gettempdir()) / "undula-films"
_FEWEST_REAL_FRAMES, _FEWEST_SIMULATED_FRAMES = 12, 40


@dataclass(frozen=True)
class Film:
    """A source of frames, with the tracks of the same worms filmed well.

    Attributes
    ----------
    reference, reference_fps
        The simulator's truth, or the tracks of a real clip as it is.
    scale, corner
        A point of the reference lies at ``scale * (point - corner[frame])`` in this film.
    """

    image: Callable[[int], np.ndarray]
    expected_count: int
    fps: float
    reference: Tracking
    reference_fps: float
    corner: np.ndarray
    scale: float = 1.0
    crf: int = 0
    fixed_camera: bool = True

    @classmethod
    def of(cls, images: Sequence, fps: float, reference: Tracking, reference_fps: float) -> "Film":
        corner = np.zeros((len(images), 2))
        return cls(images.__getitem__, len(images), fps, reference, reference_fps, corner)

    def __iter__(self) -> Iterator[Frame]:
        for index in range(self.expected_count):
            yield Frame(index, index / self.fps, self.image(index))

    def sample(self, count: int) -> list[np.ndarray]:
        return [self.image(index) for index in spread(self.expected_count, count)]

    @cached_property
    def worm_length_px(self) -> float:
        midlines = np.concatenate([track.midline[::10] for track in self.reference.tracks])
        return self.scale * float(np.nanmedian(lengths(midlines)))


def _cached(first: np.ndarray, name: str, images: Callable[[], Iterator[np.ndarray]]) -> np.ndarray:
    """Return the images as one mapped array. They are made anew if the first has changed."""
    path = CACHE / f"{name}-{zlib.crc32(first.tobytes()):08x}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, np.stack(list(images())))
    return np.asarray(np.load(path, mmap_mode="r"))


@dataclass(frozen=True)
class RealClip:
    """The first frames of a real clip, or a region of them."""

    name: str
    frames: int
    region: tuple[slice, slice] = np.s_[:, :]
    fixed_camera: bool = True

    @cached_property
    def _as_filmed(self) -> Film:
        video = undula.open_frames(clip(self.name))

        def images() -> Iterator[np.ndarray]:
            return (frame.image[self.region].copy() for frame in islice(video, self.frames))

        stack = _cached(next(images()), f"{self.name}-{self.frames}", images)
        film = Film.of(stack, video.fps, Tracking(tracks=[], time_s=np.empty(0)), video.fps)
        return replace(film, reference=track_frames(film), fixed_camera=self.fixed_camera)

    def film(self, seed: int, fps: float | None = None) -> Film | None:
        """Return every so many frames, to come near `fps`; None if that leaves all or too few."""
        film = self._as_filmed
        if fps is None:
            return film
        stride = round(film.fps / fps)
        if stride < 2 or film.expected_count < stride * _FEWEST_REAL_FRAMES:
            return None
        corner = film.corner[::stride]
        return replace(
            film,
            image=lambda index: film.image(index * stride),
            expected_count=len(corner),
            fps=film.fps / stride,
            corner=corner,
        )


@dataclass(frozen=True)
class SimulatedRig:
    name: str
    strain: Strain
    rig: Rig
    worms: int
    duration_s: float

    def film(self, seed: int, fps: float | None = None) -> Film:
        """Return the plate at `fps`, for longer if that would leave too few frames."""
        fps = fps or self.rig.fps
        duration_s = max(self.duration_s, _FEWEST_SIMULATED_FRAMES / fps)
        # The truth has a posture at the time of every frame, and at least 25 a second.
        truth_fps = fps * int(np.ceil(25 / fps))
        at = partial(simulate, self.strain, worms=self.worms, duration_s=duration_s, seed=seed)
        recording, truth = at(replace(self.rig, fps=fps)), at(replace(self.rig, fps=truth_fps))
        stack = _cached(
            recording.render(-1),
            f"{self.name}-{fps:g}",
            lambda: (frame.image for frame in recording),
        )
        return Film.of(stack, fps, truth.truth, truth_fps)


_REVERSER = replace(WILD_TYPE, reversals_per_min=6)
_PLATE = Rig(size_px=(448, 336), um_per_px=16.0, fps=15.0, debris=8, old_tracks=3, tracks=0.1)
_CLOSE = replace(_PLATE, um_per_px=12.0, agar_texture=0.04)
_BARE = Rig(size_px=(448, 336), um_per_px=12.0, fps=15.0, polarity="bright", agar_texture=0.0)

SOURCES = {
    source.name: source
    for source in (
        RealClip("crawl", 1000),
        RealClip("darkfield", 1500, np.s_[:220, :254], fixed_camera=False),
        RealClip("omega", 600, fixed_camera=False),
        RealClip("debris", 300, np.s_[160:640, 160:1040]),
        SimulatedRig("crawlers", _REVERSER, _PLATE, 5, 30),
        SimulatedRig(
            "small", _REVERSER, replace(_PLATE, size_px=(320, 240), um_per_px=25.0), 6, 30
        ),
        SimulatedRig("swimmers", SWIMMER, replace(_PLATE, fps=30.0, tracks=0.0), 5, 10),
        SimulatedRig("one_on_agar", _REVERSER, _CLOSE, 1, 40),
        SimulatedRig("one_on_bare", _REVERSER, _BARE, 1, 40),
    )
}


def compressed(film: Film, crf: int) -> Film:
    """Pass the film through x264 with its default settings."""

    def images() -> Iterator[np.ndarray]:
        encoder, decoder = (
            av.CodecContext.create("libx264", "w"),
            av.CodecContext.create("h264", "r"),
        )
        encoder.height, encoder.width = film.image(0).shape
        encoder.pix_fmt, encoder.thread_count, decoder.thread_count = "yuv420p", 1, 1
        encoder.framerate = Fraction(film.fps).limit_denominator(1001)
        encoder.time_base, encoder.options = 1 / encoder.framerate, {"crf": str(crf)}
        frames = (av.VideoFrame.from_ndarray(frame.image, format="gray") for frame in film)
        packets = (packet for frame in chain(frames, [None]) for packet in encoder.encode(frame))
        for packet in chain(packets, [None]):
            yield from (frame.to_ndarray(format="gray") for frame in decoder.decode(packet))

    stack = _cached(film.image(film.expected_count - 1), f"crf{crf}-{film.expected_count}", images)
    return replace(film, image=stack.__getitem__, crf=crf)


def resized(film: Film, factor: float) -> Film:
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    resize = partial(cv2.resize, dsize=None, fx=factor, fy=factor, interpolation=method)
    return replace(film, image=lambda index: resize(film.image(index)), scale=factor)


def blurred(film: Film, percent: float) -> Film:
    """Blur with a standard deviation of `percent` of the worms' length."""
    sigma = percent / 100 * film.worm_length_px
    return replace(film, image=lambda index: cv2.GaussianBlur(film.image(index), (0, 0), sigma))


def _moved(film: Film, corner: np.ndarray, size: tuple[int, int]) -> Film:
    """Film the rectangle of `size` whose corner is at `corner[frame]`."""
    centre = corner + (np.array(size) - 1) / 2
    return replace(
        film,
        image=lambda index: cv2.getRectSubPix(film.image(index), size, tuple(centre[index])),
        corner=corner,
        fixed_camera=False,
    )


def shaken(film: Film, pixels: float) -> Film:
    corner = np.random.default_rng(0).normal(0, pixels, (film.expected_count, 2))
    return _moved(film, corner, film.image(0).shape[::-1])


def _on_stage(film: Film, aim: Callable[[np.ndarray], np.ndarray]) -> Film | None:
    """Point a small picture at `aim(path of the worm)`. None unless there is one worm to follow."""
    if not film.fixed_camera or len(film.reference.tracks) != 1:
        return None
    track, time_s = film.reference.tracks[0], np.arange(film.expected_count) / film.fps
    seen = ~np.isnan(track.centroid[:, 0])
    path = np.stack([np.interp(time_s, track.time_s[seen], x) for x in track.centroid[seen].T], 1)
    side = 2 * round(1.2 * film.worm_length_px)
    # The stage stops where the film ends.
    corner = (aim(path) - side / 2).clip(0, np.subtract(film.image(0).shape[::-1], side))
    return _moved(film, corner, (side, side))


def followed(film: Film, lag_s: float) -> Film | None:
    return _on_stage(film, partial(gaussian_filter1d, sigma=lag_s * film.fps, axis=0))


def stepped(film: Film, reach: float) -> Film | None:
    """Recentre the worm whenever it has gone `reach` times its length."""

    def recentre(aim: np.ndarray, place: np.ndarray) -> np.ndarray:
        return place if np.hypot(*(place - aim)) > reach * film.worm_length_px else aim

    return _on_stage(film, lambda path: np.array(list(accumulate(path, recentre))))


def dusty(film: Film, specks: int) -> Film:
    """Put specks on the lens, each of which takes two fifths of the light."""
    shade, random = np.ones(film.image(0).shape, np.float32), np.random.default_rng(0)
    for y, x in random.integers(0, shade.shape, (specks, 2)).tolist():
        cv2.circle(shade, (x, y), round(0.03 * film.worm_length_px), 0.6, -1)
    shade = cv2.GaussianBlur(shade, (0, 0), 1)
    return replace(film, image=lambda index: (film.image(index) * shade).round().astype(np.uint8))


def _followed_and(change: Callable[[Film, int], Film], film: Film, amount: int) -> Film | None:
    moving = followed(film, 0.5)
    return moving and change(moving, amount)


RATES = (0.1, 0.3, 1, 3, 5, 10, 60)
CHANGES: dict[str, tuple[Callable[..., Film | None], tuple[float, ...]]] = {
    "crf": (compressed, (18, 23, 28, 38)),
    "size": (resized, (0.5, 2)),
    "blur": (blurred, (1, 2)),
    "shake": (shaken, (0.5, 2)),
    "dust": (dusty, (12,)),
    "follow": (followed, (0.5,)),
    "steps": (stepped, (0.15, 0.4)),
    "follow_dust": (partial(_followed_and, dusty), (12,)),
    "follow_crf": (partial(_followed_and, compressed), (23,)),
}
"""Each way to film worse, apart from the frame rate, with its amounts."""
