"""The default model: a small encoder that redraws the body, under a GRU that forecasts."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from undula.analyses.embed.clips import TURN, steps_of
from undula.analyses.embed.footage import Footage
from undula.analyses.embed.forecaster import Forecaster
from undula.analyses.embed.network import Lesson, Network
from undula.analyses.embed.presets import COMPACT, SEEN, STEPS
from undula.analyses.embed.redrawer import Redrawer, augment, shades_of, true_facts

_LESSON_STEPS = 2 * STEPS
_SETTLING_CROPS, _SETTLING_STEPS = 4096, 100_000


class Compact(Network):
    """The default model. Its pose vectors keep the sign of a bend; its behaviour vectors do not."""

    preset = COMPACT
    pose: Redrawer
    behaviour: Forecaster

    def __init__(self) -> None:
        super().__init__()
        self.pose, self.behaviour = Redrawer(), Forecaster()

    def encode(self, pictures: Tensor) -> Tensor:
        return self.pose(shades_of(pictures))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.behaviour.gist(self._mean_state(tokens))

    def impute(self, tokens: Tensor) -> Tensor:
        seen = torch.cat([tokens[:, :SEEN], self._mirrored(tokens[:, :SEEN])])
        own, other = functional.pad(self.behaviour(seen)[0][:, -1], (0, 1)).chunk(2)
        changes = (own + self._mirrored(other)) / 2
        poses = tokens[:, SEEN - 1 : SEEN, :TURN] + changes[..., :TURN].cumsum(dim=1)
        return torch.cat([poses, changes[..., TURN : TURN + 1]], dim=-1)

    def _mirrored(self, tokens: Tensor) -> Tensor:
        """Return clips as they would be had the worm lain on its other side."""
        poses, movement = tokens[..., :TURN], tokens[..., TURN:]
        return torch.cat([poses @ self.pose.mirror, movement * self.behaviour.flip], dim=-1)

    def _mean_state(self, tokens: Tensor) -> Tensor:
        # Half a cycle later a wave is its own mirror image, so this also removes most of the phase.
        states = self.behaviour.read(torch.cat([tokens, self._mirrored(tokens)]))[1]
        return states[:, 1:].mean(dim=1).unflatten(0, (2, -1)).mean(dim=0)

    def pose_lesson(self, footage: Footage, chosen: np.ndarray, start: Network | None) -> Lesson:
        rows, pictures = footage.rows, self.held(footage.pictures)
        # Coils are rare, and by far the hardest to read.
        crops = self.held(np.repeat(chosen, np.where(rows["coiled"][chosen], 4, 1)))
        if footage.midline is not None:
            midline = self.tensor(footage.midline)
            facts = self.tensor(true_facts(footage.midline, rows["coiled"]))
            self.pose.knows_angles.fill_(True)

            def loss(batch: Tensor) -> Tensor:
                own = crops[batch]
                return self.pose.loss_by_truth(shades_of(pictures[own]), midline[own], facts[own])

        else:
            fill = self.tensor(rows["length"] / rows["side"])
            former = start.pose if isinstance(start, Compact) and start.pose.knows_angles else None

            def loss(batch: Tensor) -> Tensor:
                own = crops[batch]
                return self.pose.loss_by_pixels(shades_of(pictures[own]), fill[own], former)

        return Lesson(len(crops), loss)

    def behaviour_lesson(self, footage: Footage, chosen: np.ndarray) -> Lesson:
        steps = steps_of(footage.rows[chosen], self.poses(footage.pictures, chosen), COMPACT)
        tokens = self.tensor(steps.tokens)
        coiled = self.tensor(footage.rows["coiled"][chosen[steps.row]])
        starts = steps.windows(STEPS)[:, 0]
        ends = self.held(np.searchsorted(steps.run, steps.run[starts], side="right"))
        firsts, later = self.held(starts), self.held(np.arange(_LESSON_STEPS))

        def loss(batch: Tensor) -> Tensor:
            # A clip that outlasts its track repeats the last step, which does not count.
            places, end = firsts[batch, None] + later, ends[batch, None]
            own = torch.minimum(places, end - 1)
            is_mirrored = torch.rand(len(batch), 1, 1, device=batch.device) < 0.5
            clips = torch.where(is_mirrored, self._mirrored(tokens[own]), tokens[own])
            return self.behaviour.loss(clips, coiled[own], places < end)

        return Lesson(len(starts), loss)

    def settle(self, stage: str, footage: Footage, chosen: np.ndarray) -> None:
        if stage == "pose":
            pictures = footage.pictures[chosen[:: len(chosen) // _SETTLING_CROPS + 1]]
            self.pose.settle(self.poses(pictures), self.poses(pictures[:, :, ::-1]))
            return
        chosen = chosen[:_SETTLING_STEPS]
        rows, poses = footage.rows[chosen], self.poses(footage.pictures, chosen)
        # The vectors must also serve recordings that do not say where the worm is, or are noisy.
        rows["x"][rows["track"] % 3 == 2] = np.nan
        noise = self.batched(lambda x: self.pose(augment(shades_of(x))), footage.pictures, chosen)
        level = (rows["track"] + rows["time_s"] // 8) * 0.618 % 1  # another every 8 s
        noise = (noise - poses) * level[:, None].astype(np.float32)
        clean, noisy = (steps_of(rows, each, COMPACT) for each in (poses, poses + noise))
        windows = clean.windows(STEPS, STEPS // 2)
        states = (self.batched(self._mean_state, each.tokens, windows) for each in (clean, noisy))
        # The window after the next is the first that shares no step.
        run = clean.run[windows[:, 0]]
        earlier = np.flatnonzero(run[:-2] == run[2:])
        self.behaviour.settle(*states, earlier=earlier, later=earlier + 2)
