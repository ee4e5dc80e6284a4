"""A plate of any duration from copies of the real worm in ``crawl``, whose paths meet."""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.clips import clip
from benchmarks.speed import repeated

FPS, SIZE_PX, UM_PER_PX = 15, 2048, 11
# Twice a prime, so that evenly spaced samples of the long video show different pictures.
PERIOD = 446
_NOISE_LEVELS, _SPARE_NOISE_ROWS = 1.5, 512


def _worm_crops() -> tuple[list[tuple[np.ndarray, np.ndarray]], float]:
    """Return each frame's corner and the transmittance around the worm, and the agar's level."""
    crops = []
    with av.open(str(clip("crawl"))) as video:
        for frame in video.decode(video=0):
            image = frame.to_ndarray(format="gray")
            agar = float(np.median(image[::8, ::8]))
            x, y, width, height = cv2.boundingRect((image < agar - 8).astype(np.uint8))
            x, y = max(x - 4, 0), max(y - 4, 0)
            crop = image[y : y + height + 8, x : x + width + 8] / np.float32(agar)
            crops.append((np.array([y, x]), crop))
    return crops, agar


def _one_period(worms: int) -> Iterator[np.ndarray]:
    """Yield the images. Each worm plays a stretch forwards and backwards, so it never jumps."""
    (crops, agar), random = _worm_crops(), np.random.default_rng(0)
    there_and_back = np.r_[: PERIOD // 2, PERIOD // 2 : 0 : -1]
    copies = []
    for _ in range(worms):
        first = random.integers(len(crops) - PERIOD // 2)
        frames = first + np.roll(there_and_back, random.integers(PERIOD))
        low = np.min([crops[each][0] for each in frames], axis=0)
        high = np.max([crops[each][0] + crops[each][1].shape for each in frames], axis=0)
        shift = random.integers(-low + 8, SIZE_PX - high - 8)
        copies.append((frames, shift, random.integers(4)))
    noise = random.normal(0, _NOISE_LEVELS, (SIZE_PX + _SPARE_NOISE_ROWS, SIZE_PX)).astype("f4")
    for index in range(PERIOD):
        image = np.full((SIZE_PX, SIZE_PX), agar, np.float32)
        for frames, shift, turns in copies:
            corner, crop = crops[frames[index]]
            y, x = corner + shift
            np.rot90(image, turns)[y : y + len(crop), x : x + crop.shape[1]] *= crop
        image += noise[random.integers(_SPARE_NOISE_ROWS) :][:SIZE_PX]
        yield cv2.convertScaleAbs(image)


def write(path: Path, *, worms: int, periods: int) -> Path:
    """Write the video. One period is encoded, kept beside it, and repeated by stream copy."""
    once = path.with_name(f".real-{worms}.mp4")
    if not once.exists():
        with av.open(str(once), "w") as video:
            # A key frame every two seconds, as cameras write them.
            options = {"preset": "veryfast", "crf": "23", "g": str(2 * FPS)}
            stream = video.add_stream("libx264", FPS, options, width=SIZE_PX, height=SIZE_PX)
            for image in _one_period(worms):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
            video.mux(stream.encode())
    repeated(once, periods, path)
    return path
