"""Random changes to batches of images (n, channels, size, size), on the batch's device."""

import torch
from torch import Tensor
from torch.nn import functional


class RandomDraws:
    """Random numbers (n, 1, 1, 1), one for each image or for each run of `together` images."""

    def __init__(self, images: Tensor, together: int = 1) -> None:
        self._count, self._together = len(images) // together, together
        self._device = images.device

    def between(self, low: float, high: float) -> Tensor:
        """Draw from a uniform distribution."""
        numbers = torch.rand(self._count, 1, 1, 1, device=self._device) * (high - low) + low
        return numbers.repeat_interleave(self._together, dim=0)

    def chance(self, probability: float) -> Tensor:
        """Draw 1 with this probability, or else 0."""
        return (self.between(0, 1) < probability).float()


def warp(
    images: Tensor,
    *,
    angle: Tensor,
    scale_x: Tensor,
    scale_y: Tensor,
    shift_x: Tensor,
    shift_y: Tensor,
) -> Tensor:
    """Resample images whose background is 0.

    A scale above 1 zooms out and a negative one flips. Shifts are in half sides.
    """
    size = images.shape[-1]
    across = (torch.arange(size, device=images.device) * 2 + 1) / size - 1
    x, y, cos, sin = across * scale_x, across[:, None] * scale_y, angle.cos(), angle.sin()
    grid = torch.stack([cos * x + (shift_x - sin * y), sin * x + (shift_y + cos * y)], dim=-1)
    return functional.grid_sample(images, grid[:, 0], align_corners=False)


def blur(images: Tensor, side: Tensor) -> Tensor:
    """Blur with a 3 × 3 kernel in which each neighbour along an axis has the weight `side`."""
    padded, middle = functional.pad(images, (1, 1, 1, 1), "replicate"), 1 - 2 * side
    padded = middle * padded[..., 1:-1] + side * (padded[..., :-2] + padded[..., 2:])
    return middle * padded[..., 1:-1, :] + side * (padded[..., :-2, :] + padded[..., 2:, :])
