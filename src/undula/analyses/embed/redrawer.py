"""The default model's pose network: from a crop to a vector from which the body is redrawn."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undula.analyses.embed.augmenting import Draws, blur, warp
from undula.analyses.embed.crops import BACKGROUND, CONTRAST
from undula.analyses.embed.devices import quick_precision
from undula.analyses.embed.framing import bend_amplitude
from undula.analyses.embed.network import robust_length
from undula.analyses.embed.presets import POSE_SIZE
from undula.posture.angles import tangent_angles

# The body is redrawn on a grid of this many cells a side, which spans this many body lengths,
# through a blur of this many. The blur hides width and texture, and makes small bends linear.
_GRID, _SPAN, _BLUR = 16, 1.05, 0.055
_ANGLES = 24
# These put the silhouette and the angles on a like scale, each with a variance near 1.
_SILHOUETTE_GAIN, _ANGLE_GAIN = 3.0, 0.33
_BEND_GAIN, _COIL_GAIN = 5.0, 2.0


def _block(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Redrawer(nn.Module):
    """Crops to vectors, and linear maps from those to a silhouette and to angles along the body."""

    mirror: Tensor
    knows_angles: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Nothing is pooled: in an upright crop, where something lies is the pose.
        self.trunk = nn.Sequential(
            *_block(1, 32, 6, 4),
            *_block(32, 64, 3, 2),
            *_block(64, 64, 3, 1),
            *_block(64, 96, 3, 2),
            nn.Flatten(),
            nn.Linear(96 * 3 * 3, 384, bias=False),
            nn.BatchNorm1d(384),
            nn.GELU(),
            nn.Linear(384, 256, bias=False),
            nn.BatchNorm1d(256),
            nn.GELU(),
        )
        self.neck = nn.Linear(256, POSE_SIZE)
        self.decoder = nn.Linear(POSE_SIZE, _GRID**2 + 2 * _ANGLES + 2)
        for each in self.decoder.parameters():
            each.data *= 0.1
        self.register_buffer("mirror", torch.eye(POSE_SIZE))
        self.register_buffer("knows_angles", torch.zeros((), dtype=torch.bool))

    def forward(self, shades: Tensor) -> Tensor:
        return self.neck(self.trunk(shades))

    def loss_by_truth(self, shades: Tensor, midline: Tensor, facts: Tensor) -> Tensor:
        """Return the error in redrawing true midlines, and in giving their `true_facts`."""
        side = 1 - 2 * Draws(shades).chance(0.5)[:, 0]
        silhouette = _bells(midline[..., 1]) @ _bells(side[:, 0] * midline[..., 0]).mT
        known = side[:, 0] * facts[:, :_ANGLES], facts[:, _ANGLES:]
        shades = torch.where(side[:, None] < 0, shades.flip(-1), shades)
        return self._loss(shades, silhouette / midline.shape[1], *known)

    def loss_by_pixels(self, shades: Tensor, fill: Tensor, former: "Redrawer | None") -> Tensor:
        """Return the error in redrawing what the crops show.

        Real footage has no true angles. What a network knew of them, its `former` self teaches it.
        """
        shades = torch.where(Draws(shades).chance(0.5) > 0, shades.flip(-1), shades)
        with torch.no_grad():
            known = [] if former is None else [former.decoder(former(shades))[:, _GRID**2 :]]
        return self._loss(shades, _seen_silhouette(shades, fill), *known)

    def _loss(self, shades: Tensor, silhouette: Tensor, *known: Tensor) -> Tensor:
        target, view = (
            torch.cat([_SILHOUETTE_GAIN * silhouette.flatten(1), *known], 1),
            augment(shades),
        )
        with quick_precision(view.device):
            features = self.trunk(view)
        drawn = self.decoder(self.neck(features.float()))
        return robust_length(drawn[:, : target.shape[1]] - target, 0.5).mean()

    @torch.no_grad()
    def settle(self, poses: np.ndarray, mirrored: np.ndarray) -> None:
        """Choose axes in which distance is that between the redrawn bodies, the widest first.

        Training leaves the axes arbitrary, since the decoder could undo any change of them.
        """
        both, tensor = np.concatenate([poses, mirrored]).astype(float), self.mirror.new_tensor
        decoder = self.decoder.weight.cpu().double().numpy()
        scaled = np.linalg.qr(decoder[: None if self.knows_angles else _GRID**2]).R
        mean = both.mean(axis=0)
        change = np.linalg.svd((both - mean) @ scaled.T, full_matrices=False)[2] @ scaled
        both = (both - mean) @ change.T
        self.decoder.bias.add_(tensor(decoder @ mean))
        self.decoder.weight.copy_(tensor(decoder @ np.linalg.pinv(change)))
        self.neck.bias.copy_(tensor(change) @ (self.neck.bias - tensor(mean)))
        self.neck.weight.copy_(tensor(change) @ self.neck.weight)
        self.mirror.copy_(tensor(np.linalg.lstsq(both, np.roll(both, len(poses), axis=0))[0]))


def shades_of(pictures: Tensor) -> Tensor:
    """Return crops (n, 1, size, size) in which the background is 0 and a worm's core about 1."""
    return (BACKGROUND - pictures[:, None].float()) / CONTRAST


def true_facts(midline: np.ndarray, coiled: np.ndarray) -> np.ndarray:
    """Return what the decoder is to give beside the silhouette: first, all that has a sign."""
    angles = _ANGLE_GAIN * tangent_angles(midline)
    facts = angles, abs(angles), _BEND_GAIN * bend_amplitude(midline), _COIL_GAIN * coiled
    return np.column_stack(facts)


def _bells(places: Tensor) -> Tensor:
    """Return how much each of `places` (n, m), in body lengths, adds to each cell: (n, grid, m)."""
    cells = torch.linspace(-_SPAN / 2, _SPAN / 2, _GRID, device=places.device)
    # The floor keeps out denormal numbers, which are very slow.
    return (-0.5 * ((places[:, None] - cells[:, None]) / _BLUR).square().clamp_(max=60)).exp()


def _seen_silhouette(shades: Tensor, fill: Tensor) -> Tensor:
    """Return the blurred body of crops that a worm would span by `fill`, at a standard size."""
    mask, size = (2 * shades[:, 0]).clamp_(0, 1), shades.shape[-1]
    bells = _bells(((torch.arange(size, device=mask.device) + 0.5) / size - 0.5) / fill[:, None])
    return bells @ mask @ bells.mT / (mask.sum(dim=(1, 2), keepdim=True) + 1e-3)


def augment(shades: Tensor) -> Tensor:
    """Change all but the pose: size, tilt, place, width, sharpness, contrast, texture and noise."""
    draw, size = Draws(shades), shades.shape[-1]
    reach = draw.between(0.93, 1.1) * (1 + draw.chance(0.2) * draw.between(0, 0.7))
    x = warp(
        shades,
        angle=draw.between(-1, 1) * draw.between(0, 0.25),
        reach_x=reach,
        reach_y=reach,
        shift_x=draw.between(-0.04, 0.04),
        shift_y=draw.between(-0.06, 0.06),
    )
    # Resampling blurs, so as many crops are sharpened as are blurred further.
    x = blur(x, draw.between(-0.2, 0.25))
    x = (x * (1 + draw.chance(0.4) * draw.between(0, 1)) - draw.between(0, 0.15)).clamp_(0, 1.2)
    patches = torch.randn(len(x), 1, size // 6, size // 6, device=x.device) * draw.between(0, 0.25)
    light = functional.interpolate(patches + draw.between(0.75, 1.15), size, mode="bilinear")
    grain = (torch.rand_like(x) - 0.5) * draw.between(0, 0.4)
    return (x * (light + grain)).clamp_(0, 1.4)
