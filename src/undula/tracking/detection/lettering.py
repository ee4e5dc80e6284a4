"""Captions and clocks that are burnt into the image."""

import cv2
import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the frame."""

_MIN_LETTERS = 4
_MIN_HEIGHT = 5
_MAX_SHAPES = 3000


def find_lettering(image: np.ndarray) -> tuple[Box, ...]:
    """Return a box around each row of near-white or near-black shapes of one height."""
    darkest, brightest, _, _ = cv2.minMaxLoc(image)
    boxes = []
    for extreme, side in ((brightest, np.greater), (darkest, np.less)):
        for fraction in (0.35, 0.1):
            level = round(extreme + fraction * (darkest + brightest - 2 * extreme))
            mask = side(image, level).view(np.uint8)
            if cv2.countNonZero(mask) < 0.2 * mask.size:
                boxes += _rows_of_letters(mask)
                break
    return tuple(boxes)


def fill_boxes(image: np.ndarray, boxes: tuple[Box, ...], reduction: int, value: float) -> None:
    """Set the pixels of `boxes` to `value`, in an image that is reduced by `reduction`."""
    for box in boxes:
        left, top, right, bottom = (corner // reduction for corner in box)
        image[top : bottom + 1, left : right + 1] = value


def _rows_of_letters(mask: np.ndarray) -> list[Box]:
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    # Outer contours have the opposite orientation to those of holes.
    shapes = [
        cv2.boundingRect(each)
        for each in outlines
        if len(each) > 3 and cv2.contourArea(each, True) <= 0
    ]
    left, top, width, height = np.array(shapes, np.int32).reshape(-1, 4).T
    letters = np.flatnonzero(
        (height >= _MIN_HEIGHT) & (height < len(mask) / 6) & (width < 2 * height)
    )
    if not _MIN_LETTERS <= len(letters) <= _MAX_SHAPES:
        return []
    left, right, top, height = left[letters], (left + width)[letters], top[letters], height[letters]
    boxes, done = [], np.zeros(len(letters), bool)
    for letter in range(len(letters)):
        size, slack = height[letter], height[letter] // 14
        same_top = abs(top - top[letter]) <= slack
        same_bottom = abs(top + height - top[letter] - size) <= slack
        close = same_top & same_bottom & (abs(left - left[letter]) < 4 * size)
        if done[letter] or close.sum() < _MIN_LETTERS:
            continue
        if not 0.3 < np.median((right - left)[close]) / size <= 1:
            continue
        start, stop = left[close].min(), right[close].max()
        in_row = (top > top[letter] - size / 2) & (top + height < top[letter] + 1.5 * size)
        # Letters sit close together, unlike wells or a row of worms.
        if np.sort(np.diff(np.sort(left[close])))[1] > 1.3 * size:
            continue
        while (
            more := in_row & ~close & (right > start - 2 * size) & (left < stop + 2 * size)
        ).any():
            close |= more
            start, stop = left[close].min(), right[close].max()
        done |= close
        x0, x1 = max(int(start - 1.5 * size), 0), int(stop + 1.5 * size)
        y0, y1 = max(int(top[letter] - size / 2), 0), int(top[letter] + 1.5 * size)
        boxes.append((x0, y0, x1, y1))
    return boxes
