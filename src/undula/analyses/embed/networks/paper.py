"""The model of Deserno and Bozek: ResNet-18 with VICReg, and a masked Transformer."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undula.analyses.embed.clips import steps_of
from undula.analyses.embed.crops import BACKGROUND
from undula.analyses.embed.networks.augmentation import RandomDraws, blur, warp
from undula.analyses.embed.networks.base import Network, Objective, TrainingSet, mixed_precision
from undula.analyses.embed.presets import PAPER, POSE_SIZE, SEEN, STEPS

_MEAN, _DEVIATION = 0.46982, 0.097425
_WIDTH = 128
# The authors draw this once per run, from 0.85 to 0.95.
_CENTRE_CROP = 0.9


def _normalised_convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _normalised_convolution(inputs, outputs, 3, stride)
        self.second = _normalised_convolution(outputs, outputs, 3, 1)
        self.skip = _normalised_convolution(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def _perceptron(widths: tuple[int, ...], activation: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), activation()]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


class _Pose(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
        self.resnet = nn.Sequential(
            _normalised_convolution(3, 64, 7, 2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *map(_Residual, widths[:-1], widths[1:]),
        )
        self.neck = _perceptron((512, 256, 128, POSE_SIZE), nn.LeakyReLU)
        self.projector = _perceptron((POSE_SIZE, 128, 128, POSE_SIZE), nn.ReLU)

    def forward(self, images: Tensor) -> Tensor:
        """Return the 64 values, not yet of unit length, of images from 0 to 1."""
        x = ((images - _MEAN) / _DEVIATION).expand(-1, 3, -1, -1)
        x = self.resnet(x.contiguous(memory_format=torch.channels_last))
        return self.neck(x.mean(dim=(2, 3))).float()


class _Transformer(nn.Module):
    position: Tensor
    masked: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.entry, self.mask_code = nn.Linear(POSE_SIZE + 1, _WIDTH), nn.Embedding(2, _WIDTH)
        self.attention = nn.MultiheadAttention(_WIDTH, 2, dropout=0.1, batch_first=True)
        self.first_norm, self.second_norm = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.dropout = nn.Dropout(0.1)
        self.feed_forward = nn.Sequential(
            nn.Linear(_WIDTH, 256), nn.Dropout(0.1), nn.LeakyReLU(), nn.Linear(256, _WIDTH)
        )
        self.head = nn.Sequential(
            nn.Linear(_WIDTH, _WIDTH),
            nn.LayerNorm(_WIDTH),
            nn.LeakyReLU(),
            nn.Dropout(0.1),
            nn.Linear(_WIDTH, POSE_SIZE + 1),
        )
        phase = torch.arange(STEPS)[:, None] * 10_000 ** -(torch.arange(0, _WIDTH, 2) / _WIDTH)
        position = torch.stack([phase.sin(), phase.cos()], dim=-1).flatten(1)
        self.register_buffer("position", position, persistent=False)
        self.register_buffer("masked", torch.arange(STEPS) >= SEEN, persistent=False)

    def attend(self, tokens: Tensor) -> Tensor:
        x = self.entry(tokens * ~self.masked[:, None])
        x = x + self.position + self.mask_code(self.masked.long())
        itself = torch.eye(STEPS, dtype=torch.bool, device=x.device)
        attended = self.attention(x, x, x, attn_mask=itself, need_weights=False)[0]
        return self.first_norm(x + self.dropout(attended))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.attend(tokens)[:, SEEN:]
        return self.head(self.second_norm(x + self.dropout(self.feed_forward(x))))


def vicreg(first: Tensor, second: Tensor) -> Tensor:
    """Return 25 × invariance + 25 × variance + covariance, for two views (n, d) of a batch."""
    loss = 25 * functional.mse_loss(first, second)
    for view in (first, second):
        centred = view - view.mean(dim=0)
        covariance = centred.T @ centred / (len(view) - 1)
        variance = covariance.diagonal()
        loss = loss + 25 * (1 - (variance + 1e-4).sqrt()).relu().mean() / 2
        loss = loss + (covariance.square().sum() - variance.square().sum()) / len(variance)
    return loss


def augment(images: Tensor, *, whole_clips: bool = False) -> Tensor:
    """Return the authors' random view of crops (n, size, size), from 0 to 1.

    The frames of a clip share one draw, and are not shifted, flipped, turned or made noisy.
    """
    x = (images[:, None] - BACKGROUND) / 255
    draw, moves = RandomDraws(x, STEPS if whole_clips else 1), not whole_clips
    zooms_out = draw.chance(0.5)
    scale = zooms_out * draw.between(1, 1.8) + (1 - zooms_out) * _CENTRE_CROP
    shifts, kind = draw.chance(0.7 * moves), draw.between(0, 3 * moves).ceil()
    shift_x, shift_y = (
        zooms_out * (scale - 1) * draw.between(-1, 1) + shifts * scale * draw.between(-0.2, 0.2)
        for _ in "xy"
    )
    x = warp(
        x,
        angle=(kind == 3) * draw.between(-math.pi / 2, math.pi / 2),
        scale_x=torch.where(kind == 1, -scale, scale),
        scale_y=torch.where(kind == 2, -scale, scale),
        shift_x=shift_x,
        shift_y=shift_y,
    )
    side = torch.exp(-0.5 / draw.between(0.1, 2) ** 2)
    x = blur(x, draw.chance(0.5) * side / (1 + 2 * side)) + BACKGROUND / 255
    jitters = draw.chance(0.5)
    x = (x * (1 + jitters * draw.between(-0.5, 0.5))).clamp_(0, 1)
    x = torch.lerp(x.mean(dim=(2, 3), keepdim=True), x, 1 + jitters * draw.between(-0.5, 0.5))
    x = (draw.chance(0.7) - x.clamp_(0, 1)).abs_()
    if whole_clips:
        return x
    noise = torch.randn(len(x), 3, *x.shape[2:], device=x.device)
    x = noise.mul_(0.1 * draw.chance(0.5)).add_(x).clamp_(0, 1)
    return x.lerp_(x.mean(dim=1, keepdim=True), draw.chance(0.2))


class Paper(Network):
    """The paper's model. The Transformer reads `encode`, whose direction is the pose vector."""

    preset = PAPER
    pose: _Pose
    behaviour: _Transformer

    def __init__(self) -> None:
        super().__init__()
        self.pose, self.behaviour = _Pose(), _Transformer()

    def encode(self, images: Tensor) -> Tensor:
        return self.pose(images[:, None] / 255)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.behaviour.attend(tokens).mean(dim=1)

    def impute(self, tokens: Tensor) -> Tensor:
        return self.behaviour(tokens)

    def pose_objective(
        self, data: TrainingSet, chosen: np.ndarray, start: Network | None
    ) -> Objective:
        images, crops = self.to_device(data.images), self.to_device(chosen)

        def view(batch: Tensor) -> Tensor:
            changed = augment(images[crops[batch]].float())
            with mixed_precision(self.device):
                return self.pose.projector(functional.normalize(self.pose(changed))).float()

        return Objective(len(chosen), lambda batch: vicreg(view(batch), view(batch)))

    def behaviour_objective(self, data: TrainingSet, chosen: np.ndarray) -> Objective:
        steps = steps_of(data.rows[chosen], np.zeros((len(chosen), 0), np.float32), PAPER)
        windows, images = steps.windows(STEPS, STEPS), self.to_device(data.images)
        crops, angles = (
            self.to_device(chosen[steps.row[windows]]),
            self.tensor(steps.tokens[windows]),
        )

        def loss(batch: Tensor) -> Tensor:
            changed = augment(images[crops[batch].flatten()].float(), whole_clips=True)
            with torch.no_grad(), mixed_precision(self.device):
                poses = self.pose(changed).unflatten(0, (-1, STEPS))
            tokens = torch.cat([poses, angles[batch]], dim=-1)
            error = (self.behaviour(tokens) - tokens[:, SEEN:]).square()
            return error[..., :-1].mean() + error[..., -1].mean()

        return Objective(len(windows), loss)
