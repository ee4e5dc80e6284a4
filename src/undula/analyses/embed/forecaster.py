"""The default model's behaviour network: a GRU that forecasts pose and movement."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undula.analyses.embed.augmenting import Draws
from undula.analyses.embed.clips import FORWARD, PLACED, TURN
from undula.analyses.embed.devices import quick_precision
from undula.analyses.embed.network import robust_length
from undula.analyses.embed.presets import BEHAVIOUR_SIZE, POSE_SIZE, SEEN, STEPS

_SAID, _STATE = 192, 256
_AHEAD = STEPS - SEEN
# Turn, forward and sideways movement per step, in units that make them about 1.
_MOVEMENT_GAIN = (10.0, 30.0, 30.0)
# How many facts tell the pace, and of how many axes of the pose the size and the change are told.
_PACE, _SIZED, _CHANGING = 6, 16, 8
# Earlier steps have too little behind them to learn from.
_FIRST = 2
# A rig's noise shifts all of its clips alike, so it does not average out as behaviour does.
_NOISE_WEIGHT = 16


class Forecaster(nn.Module):
    """Steps to states, and from those a forecast, some facts of the present and a clip's `gist`."""

    gain: Tensor
    flip: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(
            nn.Linear(2 * POSE_SIZE + 4, 256), nn.GELU(), nn.Linear(256, _SAID), nn.GELU()
        )
        self.memory = nn.GRU(_SAID, _STATE, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(_SAID + _STATE + POSE_SIZE, 512),
            nn.GELU(),
            nn.Linear(512, 384),
            nn.GELU(),
            nn.Linear(384, _AHEAD * (POSE_SIZE + 3)),
        )
        self.summary = nn.Linear(_STATE, _PACE + _SIZED + _CHANGING)
        self.gist = nn.Linear(_STATE, BEHAVIOUR_SIZE)
        self.register_buffer("gain", torch.tensor(_MOVEMENT_GAIN), persistent=False)
        # What a mirror does to the columns of movement.
        self.register_buffer("flip", torch.tensor([-1.0, 1, -1, 1]), persistent=False)

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each step says, and the state after it. No step sees a later one."""
        pose, movement = tokens[..., :TURN], tokens[:, 1:, TURN:]
        movement = torch.cat([(movement[..., :3] * self.gain).asinh(), movement[..., 3:]], dim=-1)
        change = torch.cat([(10 * pose.diff(dim=1)).asinh(), movement], dim=-1)
        said = self.entry(torch.cat([2 * pose, functional.pad(change, (0, 0, 1, 0))], dim=-1))
        # Autocast would run cuDNN's GRU in float16, in which small gradients vanish.
        with torch.autocast("cuda", enabled=False):
            return said, self.memory(said.float())[0]

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return at each step the coming changes in pose, heading and place; and the state."""
        said, state = self.read(tokens)
        changes = self.head(torch.cat([said, state, 2 * tokens[..., :TURN]], dim=-1))
        changes = changes.float().unflatten(-1, (_AHEAD, -1))
        scaled = 0.1 * changes[..., :TURN], changes[..., TURN:] / self.gain
        return torch.cat(scaled, dim=-1), state.float()

    def loss(self, truth: Tensor, coiled: Tensor, counted: Tensor) -> Tensor:
        """Return the error of the forecasts and the facts, over the `counted` steps of clips."""
        shown, later = self._spoiled(truth[:, :-_AHEAD]), truth[:, 1:].unfold(1, _AHEAD, 1).mT
        with quick_precision(truth.device):
            changes, state = self(shown)
        poses = shown[:, :, None, :TURN] + changes[..., :TURN].cumsum(dim=2)
        moved = (changes[..., TURN:] - later[..., TURN:PLACED]) * self.gain
        # Only facts that the worm's place gives depend on its being known.
        told = self.summary(state) - self._facts(truth, coiled)[:, :-_AHEAD]
        told = torch.cat([told[..., :3] * truth[:, :-_AHEAD, PLACED:], told[..., 3:]], dim=-1)
        errors = (
            robust_length((poses - later[..., :TURN]).flatten(2), 1)
            + 0.5 * robust_length(moved[..., 0].cumsum(dim=2), 6)
            + 0.06 * robust_length((moved[..., 1:] * later[..., PLACED:]).flatten(2), 0.5)
            + 0.3 * robust_length(told, 0.3)
        )
        counted = counted[:, _FIRST + _AHEAD :]
        return (errors[:, _FIRST:] * counted).sum() / counted.sum()

    def _spoiled(self, truth: Tensor) -> Tensor:
        """Add a tracker's noise, and hide where on the plate some of the worms are."""
        draw, shown = Draws(truth), truth.clone()
        noise = (
            torch.randn_like(truth[..., :PLACED])
            * draw.between(0, 1.4)[:, 0]
            * draw.between(0, 1)[:, 0]
        )
        jitter = 0.04 * truth[..., :TURN].var(dim=(0, 1)) ** 0.25
        shown[..., :TURN] += jitter * (noise[..., :TURN] + noise[:, :1, :TURN])
        shown[:, 1:, TURN:PLACED] += 0.15 * noise[..., TURN:].diff(dim=1) / self.gain
        shown[..., FORWARD:] *= draw.chance(0.7)[:, 0] * truth[..., PLACED:]
        return shown

    def _facts(self, truth: Tensor, coiled: Tensor) -> Tensor:
        """Return what the state is to keep where a linear map can read it. None has a side."""
        turn, forward, _ = (truth[..., TURN:PLACED] * self.gain).asinh().unbind(dim=-1)
        change = 10 * truth[..., :TURN].diff(dim=1, prepend=truth[:, :1, :TURN])
        way, effort = (3 * forward).tanh(), change.norm(dim=-1).asinh()
        pace = torch.stack([forward, way, way.abs(), turn.abs(), effort, 2 * coiled], dim=-1)
        sizes = 2 * truth[..., :_SIZED].abs(), change[..., :_CHANGING].abs().asinh()
        return torch.cat([pace, *sizes], dim=-1)

    @torch.no_grad()
    def settle(
        self, states: np.ndarray, noisy: np.ndarray, *, earlier: np.ndarray, later: np.ndarray
    ) -> None:
        """Choose the `gist` of clips' mean states, given the places of pairs of successive clips.

        Half of a distance is then the difference in pace, and half that in what the next clip is
        likely to be. So what only serves the forecast, such as the wave's phase, counts little.
        Both are read along directions in which the same clips, made `noisy`, hardly differ.
        """
        mean, tensor = states.mean(axis=0, dtype=float), self.gain.new_tensor
        states, jolts = states - mean, (noisy - states).astype(float)
        gram = states.T @ states + _NOISE_WEIGHT * jolts.T @ jolts
        gram += (1e-3 * states.var() * len(states) + 1e-12) * np.eye(_STATE)
        pace = states @ self.summary.weight[:_PACE].T.cpu().double().numpy()
        lasting = np.linalg.solve(gram, states[earlier].T @ states[later])
        pace = np.linalg.solve(gram, states.T @ pace)
        both = np.hstack([each / _spread(states @ each) for each in (lasting, pace)])
        widest = np.linalg.eigh((states @ both).T @ (states @ both))[1][
            :, : -BEHAVIOUR_SIZE - 1 : -1
        ]
        # A Hadamard matrix gives every axis the same variance. Otherwise a classifier that scales
        # each column would give the narrowest axes, which are noise, as much weight as the widest.
        even = reduce(
            np.kron, [np.array([[1, 1], [1, -1]]) / 2**0.5] * int(np.log2(BEHAVIOUR_SIZE))
        )
        change = (both @ widest @ even).T
        self.gist.weight.copy_(tensor(change))
        self.gist.bias.copy_(tensor(-change @ mean))


def _spread(vectors: np.ndarray) -> float:
    return float(vectors.var(axis=0).sum() + 1e-12) ** 0.5
