"""The default model: a small encoder that redraws the body, under a GRU that forecasts."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undula.embed.augmenting import Draws, blur, warp
from undula.embed.clips import FORWARD, PLACED, SIDEWAYS, TURN, steps_of
from undula.embed.devices import quick_precision
from undula.embed.footage import Footage
from undula.embed.framing import bend_amplitude
from undula.embed.network import Lesson, Network
from undula.embed.presets import COMPACT, POSE_SIZE, SEEN, STEPS
from undula.model.crops import BACKGROUND, CONTRAST
from undula.posture.angles import tangent_angles

# The body is redrawn on a grid of this many cells a side, which spans this many body lengths,
# through a blur of this many. The blur hides width and texture, and makes small bends linear.
_GRID, _SPAN, _BLUR = 16, 1.05, 0.055
_ANGLES = 24
# These put the silhouette and the angles on a like scale, each with a variance near 1.
_SILHOUETTE_GAIN, _ANGLE_GAIN = 3.0, 0.33
_BEND_GAIN, _COIL_GAIN = 5.0, 0.8
_STATE = 128
_AHEAD = STEPS - SEEN
# Turn, forward and sideways movement per step, in units that make them about 1.
_MOVEMENT_GAIN = (10.0, 30.0, 30.0)
_LESSON_STEPS = (STEPS, 2 * STEPS, STEPS, 2 * STEPS, STEPS, 2 * STEPS, STEPS, 4 * STEPS)


def _block(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class _Pose(nn.Module):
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


class _Forecaster(nn.Module):
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(
            nn.Linear(2 * POSE_SIZE + 4, 256), nn.GELU(), nn.Linear(256, _STATE), nn.GELU()
        )
        self.memory = nn.GRU(_STATE, _STATE, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(2 * _STATE + POSE_SIZE, 384),
            nn.GELU(),
            nn.Linear(384, _AHEAD * (POSE_SIZE + 3)),
        )
        self.summary = nn.Linear(_STATE, POSE_SIZE // 4 + 5)
        self.register_buffer("gain", torch.tensor(_MOVEMENT_GAIN), persistent=False)

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each step says, and the state after it. No step sees a later one."""
        pose, movement = tokens[..., :TURN], tokens[:, 1:, TURN:]
        movement = torch.cat([(movement[..., :3] * self.gain).asinh(), movement[..., 3:]], dim=-1)
        change = torch.cat([(10 * pose.diff(dim=1)).asinh(), movement], dim=-1)
        said = self.entry(torch.cat([2 * pose, functional.pad(change, (0, 0, 1, 0))], dim=-1))
        return said, self.memory(said.float())[0]

    def forecast(self, tokens: Tensor, said: Tensor, state: Tensor) -> Tensor:
        """Return the changes in pose, heading and place over each of the next steps."""
        changes = self.head(torch.cat([said, state, 2 * tokens[..., :TURN]], dim=-1))
        changes = changes.float().unflatten(-1, (_AHEAD, -1))
        return torch.cat([0.1 * changes[..., :TURN], changes[..., TURN:] / self.gain], dim=-1)


def _shades(pictures: Tensor) -> Tensor:
    return (BACKGROUND - pictures[:, None]) / CONTRAST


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


def _true_posture(
    midline: np.ndarray, coiled: np.ndarray, network: Network
) -> tuple[Tensor, Tensor]:
    """Return the silhouette of midlines, and the other facts that the decoder is to give."""
    points = network.tensor(midline)
    silhouette = _bells(points[..., 1]) @ _bells(points[..., 0]).mT / points.shape[1]
    angles = _ANGLE_GAIN * tangent_angles(midline)
    facts = angles, abs(angles), _BEND_GAIN * bend_amplitude(midline), _COIL_GAIN * coiled
    return silhouette, network.tensor(np.column_stack(facts))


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


def _robust(error: Tensor, floor: float) -> Tensor:
    """Return the mean length of errors, so that a few ambiguous examples cannot rule the rest."""
    return (error.square().sum(dim=-1) + floor**2).sqrt().mean()


class Compact(Network):
    """The default model. Its pose vectors keep the sign of a bend; its behaviour vectors do not."""

    preset = COMPACT
    pose: _Pose
    behaviour: _Forecaster

    def __init__(self) -> None:
        super().__init__()
        self.pose, self.behaviour = _Pose(), _Forecaster()

    def encode(self, pictures: Tensor) -> Tensor:
        return self.pose(_shades(pictures))

    def mirrored(self, tokens: Tensor) -> Tensor:
        """Return clips as they would be had the worm lain on its other side."""
        result = tokens.clone()
        result[..., :TURN] = tokens[..., :TURN] @ self.pose.mirror
        result[..., [TURN, SIDEWAYS]] *= -1
        return result

    def embed(self, tokens: Tensor) -> Tensor:
        # Half a cycle later a wave is its own mirror image, so this also removes most of the phase.
        states = self.behaviour.read(torch.cat([tokens, self.mirrored(tokens)]))[1]
        return states[:, 1:].mean(dim=1).unflatten(0, (2, -1)).mean(dim=0)

    def impute(self, tokens: Tensor) -> Tensor:
        seen = tokens[:, :SEEN]
        changes = self.behaviour.forecast(seen, *self.behaviour.read(seen))[:, -1]
        poses = seen[:, -1:, :TURN] + changes[..., :TURN].cumsum(dim=1)
        return torch.cat([poses, changes[..., TURN : TURN + 1]], dim=-1)

    def pose_lesson(self, footage: Footage, chosen: np.ndarray, start: Network | None) -> Lesson:
        # Real footage has no true angles. What a network knew of them, its former self teaches it.
        former = start.pose if isinstance(start, Compact) and start.pose.knows_angles else None
        # Coils are rare, and by far the hardest to read.
        chosen = np.repeat(chosen, np.where(footage.rows["coiled"][chosen], 4, 1))

        def loss(batch: np.ndarray) -> Tensor:
            rows, mirrored = footage.rows[chosen[batch]], (torch.rand(len(batch)) < 0.5).numpy()
            pictures = footage.pictures[chosen[batch]]
            pictures[mirrored] = pictures[mirrored, :, ::-1]
            shades, angles = _shades(self.tensor(pictures)), None
            if footage.midline is not None:
                midline = footage.midline[chosen[batch]]
                midline[mirrored, :, 0] *= -1
                silhouette, angles = _true_posture(midline, rows["coiled"], self)
                self.pose.knows_angles.fill_(True)
            else:
                silhouette = _seen_silhouette(shades, self.tensor(rows["length"] / rows["side"]))
                if former is not None:
                    with torch.no_grad():
                        angles = former.decoder(former(shades))[:, _GRID**2 :]
            target = _SILHOUETTE_GAIN * silhouette.flatten(1)
            target = target if angles is None else torch.cat([target, angles], dim=1)
            view = augment(shades)
            with quick_precision(self.device):
                features = self.pose.trunk(view)
            drawn = self.pose.decoder(self.pose.neck(features.float()))
            return _robust(drawn[:, : target.shape[1]] - target, 0.5)

        return Lesson(len(chosen), loss)

    @torch.no_grad()
    def settle_pose(self, pictures: np.ndarray) -> None:
        """Choose axes in which distance is that between the redrawn bodies, the widest first.

        Training leaves the axes arbitrary, since the decoder could undo any change of them.
        """
        pose, count = self.pose, len(pictures)
        both = np.concatenate([self.poses(pictures), self.poses(pictures[:, :, ::-1])]).astype(
            float
        )
        decoder = pose.decoder.weight.cpu().double().numpy()
        scaled = np.linalg.qr(decoder[: None if pose.knows_angles else _GRID**2]).R
        mean = both.mean(axis=0)
        change = np.linalg.svd((both - mean) @ scaled.T, full_matrices=False)[2] @ scaled
        both = (both - mean) @ change.T
        pose.decoder.bias.add_(self.tensor(decoder @ mean))
        pose.decoder.weight.copy_(self.tensor(decoder @ np.linalg.pinv(change)))
        pose.neck.bias.copy_(self.tensor(change) @ (pose.neck.bias - self.tensor(mean)))
        pose.neck.weight.copy_(self.tensor(change) @ pose.neck.weight)
        pose.mirror.copy_(self.tensor(np.linalg.lstsq(both, np.roll(both, count, axis=0))[0]))

    def behaviour_lesson(self, footage: Footage, chosen: np.ndarray) -> Lesson:
        steps = steps_of(footage.rows[chosen], self.poses(footage.pictures, chosen), COMPACT)
        tokens, starts = self.tensor(steps.tokens), steps.windows(STEPS)[:, 0]
        room = np.searchsorted(steps.run, steps.run[starts], side="right") - starts
        jitter = (
            0.04
            * self.tensor(steps.tokens[:, :TURN].var(axis=0) if len(starts) else np.zeros(TURN))
            ** 0.25
        )

        def loss(batch: np.ndarray) -> Tensor:
            length = _LESSON_STEPS[int(torch.randint(len(_LESSON_STEPS), ()))]
            if not (fits := batch[room[batch] >= length][: len(batch) * 2 * STEPS // length]).size:
                fits, length = batch, STEPS
            return self._forecast_loss(tokens[starts[fits, None] + np.arange(length)], jitter)

        return Lesson(len(starts), loss)

    def _forecast_loss(self, truth: Tensor, jitter: Tensor) -> Tensor:
        draw, forecaster = Draws(truth), self.behaviour
        truth = torch.lerp(truth, self.mirrored(truth), draw.chance(0.5)[:, 0])
        shown = truth.clone()
        # Tracking is noisy, and some recordings do not say where on the plate the worm is.
        noise = torch.randn_like(truth[..., :PLACED]) * draw.between(0, 1)[:, 0] ** 2
        shown[..., :TURN] += jitter * (noise[..., :TURN] + noise[:, :1, :TURN])
        shown[:, 1:, TURN:PLACED] += 0.15 * noise[..., TURN:].diff(dim=1) / forecaster.gain
        shown[..., FORWARD:] *= draw.chance(0.7)[:, 0] * truth[..., PLACED:]
        with quick_precision(self.device):
            said, state = forecaster.read(shown)
            origins = slice(2, -_AHEAD)
            changes = forecaster.forecast(shown[:, origins], said[:, origins], state[:, origins])
        later = truth[:, 3:].unfold(1, _AHEAD, 1).mT
        poses = shown[:, origins, None, :TURN] + changes[..., :TURN].cumsum(dim=2)
        moved = (changes[..., TURN:] - later[..., TURN:PLACED]) * forecaster.gain
        turned, shifted = moved[..., 0].cumsum(dim=2), moved[..., 1:] * later[..., PLACED:]
        loss = _robust((poses - later[..., :TURN]).flatten(2), 0.3)
        loss = loss + 0.3 * _robust(turned, 2) + 0.1 * _robust(shifted.flatten(2), 0.5)

        # The state also keeps the present pace and posture where a linear map can read them.
        pace, placed = (truth[..., TURN:PLACED] * forecaster.gain).asinh(), truth[..., PLACED]
        effort = 10 * truth[..., :TURN].diff(dim=1, prepend=truth[:, :1, :TURN]).norm(dim=-1)
        forward, speed = pace[..., 1], (3 * pace[..., 1]).tanh()
        facts = torch.stack([forward, speed, speed.abs(), pace[..., 0].abs(), effort.asinh()], -1)
        facts = torch.cat([facts, 2 * truth[..., : POSE_SIZE // 4].abs()], dim=-1)
        error = forecaster.summary(state.float()) - facts
        error = torch.cat([error[..., :3] * placed[..., None], error[..., 3:]], dim=-1)
        return loss + 0.3 * _robust(error[:, 2:], 0.3)
