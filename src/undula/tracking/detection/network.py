"""A small U-Net that segments worms on any background. ``scripts/train_network.py`` trains it."""

import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

WEIGHTS = Path(__file__).with_name("network.onnx")

BODY_LEVEL = 0.75
"""The value of `Maps.body` in the middle of a confident worm. Where two overlap, it rises to 1."""

DIRECTIONS = 6
"""The number of directions, evenly spread over 180 degrees, in `Maps.direction`."""

# The sides of the network's input must be multiples of this.
_MULTIPLE = 32
# The Gaussian neighbourhood for local normalisation: its sigma, and the reduction to compute it at.
_NEIGHBOURHOOD_PX, _REDUCTION = 12, 4
# Larger images are done in tiles, which bounds the memory. Each is read with a margin, so that
# worms at its edge are seen in their surroundings.
_TILE, _MARGIN = 768, 64

_threads = threading.local()


class Maps(NamedTuple):
    """The network's output maps.

    Attributes
    ----------
    body, centre
        (rows, columns) the worms drawn on a bare background, and the probability of a midline.
    direction, tip, width
        At half the size: (`DIRECTIONS`, rows, columns) which ways a midline runs there, if one
        does; the probability of a head or tail; and the widest width of that worm, in pixels.
    """

    body: np.ndarray
    centre: np.ndarray
    direction: np.ndarray
    tip: np.ndarray
    width: np.ndarray


def network_input(image: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    """Return (4, rows, columns) float32 values from -4 to 4 that do not depend on the exposure.

    The channels are the image's detail, divided by the local spread and by the local brightness,
    and its difference from the `background`, divided by its own local spread and by the detail's.
    """
    grey = image.astype(np.float32)
    light = _nearby(grey)
    detail, least = grey - light, 0.5 + (0.004 * light) ** 2
    spread = cv2.sqrt(_nearby(detail * detail) + least)
    channels = np.zeros((4, *image.shape), np.float32)
    channels[0] = detail / spread
    relative = detail / (light + 2)
    channels[1] = 3 * relative / (abs(relative) + 0.2)
    if background is not None:
        usual = background.astype(np.float32)
        change = grey - usual * (light + 1) / (_nearby(usual) + 1)
        channels[2] = change / cv2.sqrt(_nearby(change * change) + least)
        channels[3] = change / spread
    # Dividing by the local spread leaves a thin worm on bare agar at up to about ten.
    channels[[0, 2, 3]] *= 0.4
    return channels.clip(-4, 4, out=channels)


def _nearby(values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape
    size = max(columns // _REDUCTION, 1), max(rows // _REDUCTION, 1)
    small = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), _NEIGHBOURHOOD_PX / _REDUCTION)
    return cv2.resize(small, (columns, rows))


def run_network(image: np.ndarray, background: np.ndarray | None = None) -> Maps:
    """Run the network on an image in which worms are about 1.5 to 9 pixels wide.

    `background` is what the same view usually shows, if the camera is fixed.
    """
    rows, columns = image.shape
    outputs = _outputs(network_input(image, background))
    fractions = outputs[:-1]
    for logits in fractions:  # One at a time, to limit the memory of a large image.
        logits[:] = 1 / (1 + np.exp(-logits.clip(-20, 20)))
    # The first two maps have four channels each, one per pixel of a 2 × 2 block.
    squares = fractions[:8].reshape(2, 2, 2, *fractions.shape[1:]).transpose(0, 3, 1, 4, 2)
    body, centre = squares.reshape(2, 2 * fractions.shape[1], -1)[:, :rows, :columns].copy()
    return Maps(body, centre, fractions[8:-1], fractions[-1], np.exp(outputs[-1].clip(-1, 3)))


def _outputs(channels: np.ndarray) -> np.ndarray:
    if not hasattr(_threads, "network"):  # OpenCV's network keeps its input, so none is shared.
        _threads.network = cv2.dnn.readNetFromONNX(np.fromfile(WEIGHTS, np.uint8))
    padding = [(0, -side % _MULTIPLE) for side in channels.shape[1:]]
    channels = np.pad(channels, [(0, 0), *padding])
    rows, columns = channels.shape[1:]
    outputs = np.empty((8 + DIRECTIONS + 2, rows // 2, columns // 2), np.float32)
    for down, kept_rows, own_rows in _tiles(rows):
        for across, kept_columns, own_columns in _tiles(columns):
            _threads.network.setInput(np.ascontiguousarray(channels[None, :, down, across]))
            tile = _threads.network.forward()[0]
            outputs[:, kept_rows, kept_columns] = tile[:, own_rows, own_columns]
    return outputs


def _tiles(size: int) -> list[tuple[slice, slice, slice]]:
    """Return three slices per tile: its input, and its kept output in the map and in the tile."""
    count = -(-size // _TILE)
    step = -(-size // (count * _MULTIPLE)) * _MULTIPLE
    side, tiles = min(step + 2 * _MARGIN, size), []
    for start in range(0, size, step):
        first, stop = min(max(start - _MARGIN, 0), size - side), min(start + step, size)
        kept = slice(start // 2, stop // 2)
        own = slice((start - first) // 2, (stop - first) // 2)
        tiles.append((slice(first, first + side), kept, own))
    return tiles
