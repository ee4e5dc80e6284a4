"""The default model: a small convolutional pose network, and a GRU that forecasts behaviour.

The names of layers and buffers are those of the tensors in files of weights.
"""

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn import functional

from undula.analyses.embed.clips import FORWARD, HAS_POSITION, TURN, Steps, steps_of
from undula.analyses.embed.crops import BACKGROUND, CONTRAST
from undula.analyses.embed.networks.augmentation import RandomDraws, blur, warp
from undula.analyses.embed.networks.base import (
    Network,
    Objective,
    TrainingSet,
    charbonnier,
    mixed_precision,
)
from undula.analyses.embed.presets import BEHAVIOUR_SIZE, COMPACT, POSE_SIZE, SEEN, STEPS
from undula.posture.angles import as_complex, tangent_angles
from undula.posture.polyline import lengths

# The reconstructed silhouette: its cells per side, and its side and its blur in body lengths.
# The blur hides width and texture, and makes small bends linear.
_GRID, _SPAN, _BLUR = 16, 1.05, 0.055
_ANGLES = 24
# These put the silhouette and the angles on one scale, each with a variance near 1.
_SILHOUETTE_GAIN, _ANGLE_GAIN = 3.0, 0.33
_BEND_GAIN, _COIL_GAIN = 5.0, 2.0
# Down to this size, a small error in a plain pose is corrected as firmly as a large one in a coil.
_FINE_ERROR = 0.1
_JITTER_WEIGHT = 1.0

_FEATURES, _STATE = 192, 256
_AHEAD = STEPS - SEEN
# Turn, forward and sideways movement per step, in units that make them about 1.
_MOVEMENT_GAIN = (10.0, 30.0, 30.0)
# Auxiliary targets: how many describe the pace, and the magnitude and the change of the pose.
_PACE, _MAGNITUDES, _CHANGES = 6, 16, 8
# Earlier steps have too little context to learn from.
_FIRST = 2

_TRAINING_CLIP_STEPS = 2 * STEPS
_CROPS_FOR_AXES, _STEPS_FOR_AXES = 4096, 100_000


def _block(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class PoseAutoencoder(nn.Module):
    """Encodes crops as vectors, from which a linear layer decodes the silhouette and angles."""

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

    def forward(self, images: Tensor) -> Tensor:
        return self.neck(self.trunk(images))

    def supervised_loss(self, images: Tensor, midline: Tensor, targets: Tensor) -> Tensor:
        """Return the error in reconstructing true midlines and their `midline_targets`.

        The crops are pairs of successive frames, which are augmented differently. An error that
        changes between the two would look like movement, so it counts again.
        """
        side = 1 - 2 * RandomDraws(images, together=2).chance(0.5)[:, 0]
        images = torch.where(side[:, None] < 0, images.flip(-1), images)
        errors = self._errors(images, _true_output(midline, targets, side[:, 0]))
        jitter = charbonnier(errors[::2] - errors[1::2], _FINE_ERROR).mean()
        return charbonnier(errors, _FINE_ERROR).mean() + _JITTER_WEIGHT * jitter

    def ideal(self, midline: Tensor, targets: Tensor) -> Tensor:
        """Return the vectors that a faultless encoder would give for these true midlines."""
        wanted = _true_output(midline, targets, 1) - self.decoder.bias
        # After `fit_axes`, the decoder's columns are orthonormal.
        return wanted @ self.decoder.weight

    def self_supervised_loss(
        self, images: Tensor, fill: Tensor, teacher: "PoseAutoencoder | None"
    ) -> Tensor:
        """Return the error in reconstructing the silhouettes in the crops.

        Real videos have no true angles. In fine-tuning, the starting network is the `teacher`.
        """
        images = torch.where(RandomDraws(images).chance(0.5) > 0, images.flip(-1), images)
        with torch.no_grad():
            known = [] if teacher is None else [teacher.decoder(teacher(images))[:, _GRID**2 :]]
        target = torch.cat([_SILHOUETTE_GAIN * _silhouette_in(images, fill).flatten(1), *known], 1)
        return charbonnier(self._errors(images, target), 0.5).mean()

    def _errors(self, images: Tensor, target: Tensor) -> Tensor:
        view = augment(images)
        with mixed_precision(view.device):
            features = self.trunk(view)
        return self.decoder(self.neck(features.float()))[:, : target.shape[1]] - target

    @torch.no_grad()
    def fit_axes(self, poses: np.ndarray, mirrored: np.ndarray) -> None:
        """Choose axes that preserve distances between reconstructions, ordered by variance.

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


def normalised(images: Tensor) -> Tensor:
    """Return crops (n, 1, size, size) in which the background is 0 and a worm's core about 1."""
    return (BACKGROUND - images[:, None].float()) / CONTRAST


def bend_amplitude(midline: np.ndarray) -> np.ndarray:
    """Return the extent of midlines (n, m, 2) across their principal axis, in body lengths."""
    points = as_complex(midline - midline.mean(axis=1, keepdims=True))
    across = (points * np.exp(-0.5j * np.angle((points**2).sum(axis=1, keepdims=True)))).imag
    return np.ptp(across, axis=1) / lengths(midline)


def midline_targets(midline: np.ndarray, coiled: np.ndarray) -> np.ndarray:
    """Return the decoder's targets besides the silhouette, with the signed ones first."""
    angles = _ANGLE_GAIN * tangent_angles(midline)
    targets = angles, abs(angles), _BEND_GAIN * bend_amplitude(midline), _COIL_GAIN * coiled
    return np.column_stack(targets)


def _true_output(midline: Tensor, targets: Tensor, side: Tensor | int) -> Tensor:
    """Return what the decoder should give. Where `side` (n, 1) is -1, the worm is mirrored."""
    silhouette = _gaussians(midline[..., 1]) @ _gaussians(side * midline[..., 0]).mT
    silhouette = _SILHOUETTE_GAIN / midline.shape[1] * silhouette.flatten(1)
    return torch.cat([silhouette, side * targets[:, :_ANGLES], targets[:, _ANGLES:]], dim=1)


def _gaussians(positions: Tensor) -> Tensor:
    """Return the weights (n, grid, m) of `positions` (n, m), in body lengths, in each cell."""
    cells = torch.linspace(-_SPAN / 2, _SPAN / 2, _GRID, device=positions.device)
    # The floor keeps out denormal numbers, which are very slow.
    return (-0.5 * ((positions[:, None] - cells[:, None]) / _BLUR).square().clamp_(max=60)).exp()


def _silhouette_in(images: Tensor, fill: Tensor) -> Tensor:
    """Return blurred silhouettes at a standard size. `fill` is worm length over crop side."""
    mask, size = (2 * images[:, 0]).clamp_(0, 1), images.shape[-1]
    weights = _gaussians(
        ((torch.arange(size, device=mask.device) + 0.5) / size - 0.5) / fill[:, None]
    )
    return weights @ mask @ weights.mT / (mask.sum(dim=(1, 2), keepdim=True) + 1e-3)


def augment(images: Tensor) -> Tensor:
    """Vary the size, tilt, position, width, sharpness, contrast, texture and noise."""
    draw, size = RandomDraws(images), images.shape[-1]
    scale = draw.between(0.93, 1.1) * (1 + draw.chance(0.2) * draw.between(0, 0.7))
    x = warp(
        images,
        angle=draw.between(-1, 1) * draw.between(0, 0.25),
        scale_x=scale,
        scale_y=scale,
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


class Forecaster(nn.Module):
    """A GRU whose state gives a forecast, auxiliary outputs and the behaviour vector (`gist`)."""

    gain: Tensor
    flip: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(
            nn.Linear(2 * POSE_SIZE + 4, 256), nn.GELU(), nn.Linear(256, _FEATURES), nn.GELU()
        )
        self.memory = nn.GRU(_FEATURES, _STATE, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(_FEATURES + _STATE + POSE_SIZE, 512),
            nn.GELU(),
            nn.Linear(512, 384),
            nn.GELU(),
            nn.Linear(384, _AHEAD * (POSE_SIZE + 3)),
        )
        self.summary = nn.Linear(_STATE, _PACE + _MAGNITUDES + _CHANGES)
        self.gist = nn.Linear(_STATE, BEHAVIOUR_SIZE)
        self.register_buffer("gain", torch.tensor(_MOVEMENT_GAIN), persistent=False)
        # What a mirror does to the columns of movement.
        self.register_buffer("flip", torch.tensor([-1.0, 1, -1, 1]), persistent=False)

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return each step's features, and the state after it. No step depends on a later one."""
        pose, movement = tokens[..., :TURN], tokens[:, 1:, TURN:]
        movement = torch.cat([(movement[..., :3] * self.gain).asinh(), movement[..., 3:]], dim=-1)
        change = torch.cat([(10 * pose.diff(dim=1)).asinh(), movement], dim=-1)
        features = self.entry(torch.cat([2 * pose, functional.pad(change, (0, 0, 1, 0))], dim=-1))
        # Autocast would run cuDNN's GRU in float16, in which small gradients vanish.
        with torch.autocast("cuda", enabled=False):
            return features, self.memory(features.float())[0]

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return at each step the forecast changes in pose, heading and position, and the state."""
        features, state = self.read(tokens)
        changes = self.head(torch.cat([features, state, 2 * tokens[..., :TURN]], dim=-1))
        changes = changes.float().unflatten(-1, (_AHEAD, -1))
        scaled = 0.1 * changes[..., :TURN], changes[..., TURN:] / self.gain
        return torch.cat(scaled, dim=-1), state.float()

    def loss(self, truth: Tensor, noisy: Tensor, folding: Tensor, counted: Tensor) -> Tensor:
        """Return the error of the forecasts and auxiliary outputs, over the `counted` steps.

        The network reads the `noisy` clips, and its targets are those of the `truth`.
        """
        inputs, later = noisy[:, :-_AHEAD], truth[:, 1:].unfold(1, _AHEAD, 1).mT
        with mixed_precision(truth.device):
            changes, state = self(inputs)
        poses = inputs[:, :, None, :TURN] + changes[..., :TURN].cumsum(dim=2)
        moved = (changes[..., TURN:] - later[..., TURN:HAS_POSITION]) * self.gain
        # The first three targets are known only where the worm's position is.
        auxiliary = self.summary(state) - self._auxiliary_targets(truth, folding)[:, :-_AHEAD]
        auxiliary = torch.cat(
            [auxiliary[..., :3] * truth[:, :-_AHEAD, HAS_POSITION:], auxiliary[..., 3:]], dim=-1
        )
        errors = (
            charbonnier((poses - later[..., :TURN]).flatten(2), 1)
            + 0.5 * charbonnier(moved[..., 0].cumsum(dim=2), 6)
            + 0.06 * charbonnier((moved[..., 1:] * later[..., HAS_POSITION:]).flatten(2), 0.5)
            + 0.3 * charbonnier(auxiliary, 0.3)
        )
        counted = counted[:, _FIRST + _AHEAD :]
        return (errors[:, _FIRST:] * counted).sum() / counted.sum()

    def with_noise(self, truth: Tensor, errors: Tensor) -> Tensor:
        """Add some of the pose network's `errors` and a tracker's, and hide some positions."""
        draw, inputs = RandomDraws(truth), truth.clone()
        # The first step's error is also added throughout, as the bias of a rig would be.
        inputs[..., :TURN] += draw.between(0, 1)[:, 0] * (errors + 0.5 * errors[:, :1])
        shake = torch.randn_like(truth[..., TURN:HAS_POSITION]).diff(dim=1) / self.gain
        level = draw.between(0, 0.2) * draw.between(0, 1)
        inputs[:, 1:, TURN:HAS_POSITION] += level[:, 0] * shake
        inputs[..., FORWARD:] *= draw.chance(0.7)[:, 0] * truth[..., HAS_POSITION:]
        return inputs

    def _auxiliary_targets(self, truth: Tensor, folding: Tensor) -> Tensor:
        """Return what a linear layer should read from the state. A mirror changes none of it."""
        turn, forward, _ = (truth[..., TURN:HAS_POSITION] * self.gain).asinh().unbind(dim=-1)
        change = 10 * truth[..., :TURN].diff(dim=1, prepend=truth[:, :1, :TURN])
        direction, effort = (3 * forward).tanh(), change.norm(dim=-1).asinh()
        pace = torch.stack(
            [forward, direction, direction.abs(), turn.abs(), effort, folding], dim=-1
        )
        sizes = 2 * truth[..., :_MAGNITUDES].abs(), change[..., :_CHANGES].abs().asinh()
        return torch.cat([pace, *sizes], dim=-1)

    @torch.no_grad()
    def fit_axes(
        self, states: np.ndarray, clean: np.ndarray, *, earlier: np.ndarray, later: np.ndarray
    ) -> None:
        """Fit the `gist` layer to clips' mean states, given the indices of successive clips.

        Half of a distance is then the difference in pace, and half that in what the next clip is
        likely to be. So what only serves the forecast, such as the wave's phase, counts little.
        Both are those of the `clean` clips, as regressed on the `states` of noisy ones.
        """
        mean, tensor = states.mean(axis=0, dtype=float), self.gain.new_tensor
        states, clean = states - mean, clean - clean.mean(axis=0, dtype=float)
        gram = states.T @ states + (1e-3 * states.var() * len(states) + 1e-12) * np.eye(_STATE)
        pace = clean @ self.summary.weight[:_PACE].T.cpu().double().numpy()
        persistent = np.linalg.solve(gram, states[earlier].T @ clean[later])
        pace = np.linalg.solve(gram, states.T @ pace)
        both = np.hstack([each / _spread(states @ each) for each in (persistent, pace)])
        axes = np.linalg.eigh((states @ both).T @ (states @ both))[1]
        widest = axes[:, ::-1][:, :BEHAVIOUR_SIZE]
        # A Hadamard matrix gives every axis the same variance. Otherwise a classifier that scales
        # each column would give the narrowest axes, which are noise, as much weight as the widest.
        change = (both @ widest @ hadamard(BEHAVIOUR_SIZE) / BEHAVIOUR_SIZE**0.5).T
        self.gist.weight.copy_(tensor(change))
        self.gist.bias.copy_(tensor(-change @ mean))


def _spread(vectors: np.ndarray) -> float:
    return float(vectors.var(axis=0).sum() + 1e-12) ** 0.5


def _folding(data: TrainingSet, chosen: np.ndarray) -> np.ndarray:
    """Return about 0 for a stretched worm and 2 for a coil; between them if midlines are known."""
    if data.midline is None:
        return 2.0 * data.rows["coiled"][chosen]
    reach = np.linalg.norm(data.midline[chosen, 0] - data.midline[chosen, -1], axis=1)
    return 3 * np.maximum(0.8 - reach, 0)


class Compact(Network):
    """The default model. Its pose vectors keep the sign of a bend; its behaviour vectors do not."""

    preset = COMPACT
    pose: PoseAutoencoder
    behaviour: Forecaster

    def __init__(self) -> None:
        super().__init__()
        self.pose, self.behaviour = PoseAutoencoder(), Forecaster()

    def encode(self, images: Tensor) -> Tensor:
        return self.pose(normalised(images))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.behaviour.gist(self._mean_state(tokens))

    def impute(self, tokens: Tensor) -> Tensor:
        seen = torch.cat([tokens[:, :SEEN], self._mirrored(tokens[:, :SEEN])])
        own, other = functional.pad(self.behaviour(seen)[0][:, -1], (0, 1)).chunk(2)
        changes = (own + self._mirrored(other)) / 2
        poses = tokens[:, SEEN - 1 : SEEN, :TURN] + changes[..., :TURN].cumsum(dim=1)
        return torch.cat([poses, changes[..., TURN : TURN + 1]], dim=-1)

    def _mirrored(self, tokens: Tensor) -> Tensor:
        """Return the clips as if the worm lay on its other side."""
        poses, movement = tokens[..., :TURN], tokens[..., TURN:]
        return torch.cat([poses @ self.pose.mirror, movement * self.behaviour.flip], dim=-1)

    def _mean_state(self, tokens: Tensor) -> Tensor:
        # Half a cycle later a wave is its own mirror image, so this also removes most of the phase.
        states = self.behaviour.read(torch.cat([tokens, self._mirrored(tokens)]))[1]
        return states[:, 1:].mean(dim=1).unflatten(0, (2, -1)).mean(dim=0)

    def pose_objective(
        self, data: TrainingSet, chosen: np.ndarray, start: Network | None
    ) -> Objective:
        rows, images = data.rows, self.to_device(data.images)
        # Coils are rare, and by far the hardest to read.
        crops = self.to_device(np.repeat(chosen, np.where(rows["coiled"][chosen], 4, 1)))
        if data.midline is not None:
            midline = self.tensor(data.midline)
            targets = self.tensor(midline_targets(data.midline, rows["coiled"]))
            following = np.arange(len(rows))
            following[chosen[:-1]] = chosen[1:]
            successor = self.to_device(following)
            self.pose.knows_angles.fill_(True)

            def loss(batch: Tensor) -> Tensor:
                first = crops[batch[::2]]
                own = torch.stack([first, successor[first]], dim=1).flatten()
                return self.pose.supervised_loss(
                    normalised(images[own]), midline[own], targets[own]
                )

        else:
            fill = self.tensor(rows["length"] / rows["side"])
            teacher = start.pose if isinstance(start, Compact) and start.pose.knows_angles else None

            def loss(batch: Tensor) -> Tensor:
                own = crops[batch]
                return self.pose.self_supervised_loss(normalised(images[own]), fill[own], teacher)

        return Objective(len(crops), loss)

    def _steps_and_errors(self, data: TrainingSet, chosen: np.ndarray) -> tuple[Steps, np.ndarray]:
        """Return the steps of the best known poses, and the errors of those of augmented crops."""
        if data.midline is None:
            poses = self.poses(data.images, chosen)
        else:
            midline = data.midline[chosen]
            targets = midline_targets(midline, data.rows["coiled"][chosen])
            parts = (self.tensor(each).split(_CROPS_FOR_AXES) for each in (midline, targets))
            with torch.no_grad():
                poses = torch.cat(list(map(self.pose.ideal, *parts))).cpu().numpy()
        noisy = self.batched(lambda x: self.pose(augment(normalised(x))), data.images, chosen)
        steps, errors = (
            steps_of(data.rows[chosen], each, COMPACT) for each in (poses, noisy - poses)
        )
        return steps, errors.tokens[:, :TURN]

    def behaviour_objective(self, data: TrainingSet, chosen: np.ndarray) -> Objective:
        steps, errors = self._steps_and_errors(data, chosen)
        tokens, pose_errors = self.tensor(steps.tokens), self.tensor(errors)
        folding = self.tensor(_folding(data, chosen[steps.row]))
        starts = steps.windows(STEPS)[:, 0]
        ends = self.to_device(np.searchsorted(steps.run, steps.run[starts], side="right"))
        firsts, later = self.to_device(starts), self.to_device(np.arange(_TRAINING_CLIP_STEPS))

        def loss(batch: Tensor) -> Tensor:
            # A clip that outlasts its track repeats the last step, which does not count.
            indices, end = firsts[batch, None] + later, ends[batch, None]
            own = torch.minimum(indices, end - 1)
            is_mirrored = torch.rand(len(batch), 1, 1, device=batch.device) < 0.5
            truth, noisy = (
                torch.where(is_mirrored, self._mirrored(clips), clips)
                for clips in (tokens[own], self.behaviour.with_noise(tokens[own], pose_errors[own]))
            )
            return self.behaviour.loss(truth, noisy, folding[own], indices < end)

        return Objective(len(starts), loss)

    def fit_axes(self, stage: str, data: TrainingSet, chosen: np.ndarray) -> None:
        if stage == "pose":
            images = data.images[chosen[:: len(chosen) // _CROPS_FOR_AXES + 1]]
            self.pose.fit_axes(self.poses(images), self.poses(images[:, :, ::-1]))
            return
        steps, errors = self._steps_and_errors(data, chosen[:_STEPS_FOR_AXES])

        def noisy_state(clips: Tensor) -> Tensor:
            truth, own_errors = clips[..., :-POSE_SIZE], clips[..., -POSE_SIZE:]
            return self._mean_state(self.behaviour.with_noise(truth, own_errors))

        windows = steps.windows(STEPS, STEPS // 2)
        states = self.batched(noisy_state, np.hstack([steps.tokens, errors]), windows)
        clean = self.batched(self._mean_state, steps.tokens, windows)
        # The window after the next is the first that shares no step.
        run = steps.run[windows[:, 0]]
        earlier = np.flatnonzero(run[:-2] == run[2:])
        self.behaviour.fit_axes(states, clean, earlier=earlier, later=earlier + 2)
