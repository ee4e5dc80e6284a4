"""Draw the README's picture: ``undula demo && python scripts/draw_demo.py undula-demo``."""

import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import undula
from undula.report import Overlay

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "demo.jpg"
PLATES = ("wild_type_1a", "dumpy_1a", "loopy_1a")
FRAME = 90


def panel(results: undula.Results, plate: str) -> np.ndarray:
    """Return one frame with its midlines, above its strain and that strain's medians."""
    (recording,) = (each for each in results.recordings if each.id == plate)
    (frame,) = islice(undula.open_frames(recording.source), FRAME, FRAME + 1)
    picture = Overlay(results.tracking(plate)).draw(frame.image, FRAME)
    strain = recording.labels["strain"]
    plates = results.features[results.features["strain"] == strain]
    length, speed = plates[["length_50th", "speed_50th"]].median()
    picture = cv2.copyMakeBorder(picture, 0, 44, 3, 3, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    # The fonts of OpenCV 4 have no µ, so this needs version 5.
    caption = f"{strain}: {length:,.0f} µm, {speed:.0f} µm/s"
    place = (8, len(picture) - 13)
    cv2.putText(picture, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (32, 32, 32), 1)
    return picture


if __name__ == "__main__":
    study = undula.load(sys.argv[1])
    panels = np.hstack([panel(study, plate) for plate in PLATES])
    PICTURE.write_bytes(cv2.imencode(".jpg", panels, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())
