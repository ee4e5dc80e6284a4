from dataclasses import replace

import numpy as np
import pytest

from undula.model.track import Track
from undula.posture.body import outline_of, sides


def test_the_sides_of_an_arc_are_arcs():
    angle = np.linspace(0, 3, 49)
    midline = 100 * np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    width = np.linspace(2, 20, 49)
    inner, outer = np.linalg.norm(sides(midline, width), axis=-1)
    assert inner == pytest.approx(100 - width / 2, abs=0.01)
    assert outer == pytest.approx(100 + width / 2, abs=0.01)


def test_a_measured_outline_is_preferred():
    track = Track.blank(0, np.arange(2), np.zeros(2))
    track.midline[0], track.width[0] = np.outer(np.arange(49), [1, 0]), 4
    assert outline_of(track)[0, :, 10].tolist() == [[10, 2], [10, -2]]
    assert np.isnan(outline_of(track)[1]).all()
    measured = np.ones((2, 2, 49, 2), np.float32)
    assert outline_of(replace(track, outline=measured)) is measured
