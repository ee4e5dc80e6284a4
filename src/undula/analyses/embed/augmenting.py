"""Random changes to batches of pictures (n, channels, size, size), made where the batch is."""

import torch
from torch import Tensor
from torch.nn import functional


class Draws:
    """Random numbers (n, 1, 1, 1), one for each picture or for each run of `together` pictures."""

    def __init__(self, pictures: Tensor, together: int = 1) -> None:
        self._count, self._together = len(pictures) // together, together
        self._device = pictures.device

    def between(self, low: float, high: float) -> Tensor:
        """Draw evenly."""
        numbers = torch.rand(self._count, 1, 1, 1, device=self._device) * (high - low) + low
        return numbers.repeat_interleave(self._together, dim=0)

    def chance(self, probability: float) -> Tensor:
        """Draw 1 with this probability, or else 0."""
        return (self.between(0, 1) < probability).float()


def warp(
    pictures: Tensor,
    *,
    angle: Tensor,
    reach_x: Tensor,
    reach_y: Tensor,
    shift_x: Tensor,
    shift_y: Tensor,
) -> Tensor:
    """Resample pictures whose background is 0.

    A reach above 1 zooms out and a negative one flips. Shifts are in half sides.
    """
    size = pictures.shape[-1]
    across = (torch.arange(size, device=pictures.device) * 2 + 1) / size - 1
    x, y, cos, sin = across * reach_x, across[:, None] * reach_y, angle.cos(), angle.sin()
    grid = torch.stack([cos * x + (shift_x - sin * y), sin * x + (shift_y + cos * y)], dim=-1)
    return functional.grid_sample(pictures, grid[:, 0], align_corners=False)


def blur(pictures: Tensor, side: Tensor) -> Tensor:
    """Blur with a 3 × 3 kernel in which each neighbour along an axis has the weight `side`."""
    padded, middle = functional.pad(pictures, (1, 1, 1, 1), "replicate"), 1 - 2 * side
    padded = middle * padded[..., 1:-1] + side * (padded[..., :-2] + padded[..., 2:])
    return middle * padded[..., 1:-1, :] + side * (padded[..., :-2, :] + padded[..., 2:, :])
