"""Train the network that segments worms, on simulated scenes alone.

Run ``python scripts/train_network.py [STEPS [OUTPUT]]``. It needs PyTorch and ``onnx``, and uses
a GPU if there is one. Afterwards, run ``scripts/train_classifier.py``, which depends on it.
"""

import math
import sys
import warnings
from itertools import pairwise
from pathlib import Path

import cv2
import numba
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from undula.simulate.anatomy import grain
from undula.simulate.hard_scenes import Scene, training_scene
from undula.tracking.detection.network import BODY_LEVEL, DIRECTIONS, WEIGHTS, network_input

STEPS = 40_000
CHANNELS = (16, 32, 64, 80, 96)
SCENE_PX, CROP_PX, BATCH = 176, 128, 16
# Drawing a scene costs half as much as a step, so each is used many times before it is replaced.
FIRST_SCENES, MOST_SCENES, STEPS_PER_SCENE = 1000, 8000, 2
# Scenes are kept as bytes, with this step between the input's values.
INPUT_STEP = 1 / 31
LETTERS = "0123456789:-/ SCsmfpux()"


def layer(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Works at half the input's size and below. See `undula.tracking.detection.network.Maps`."""

    def __init__(self) -> None:
        super().__init__()
        first, pairs = CHANNELS[0], list(pairwise(CHANNELS))
        self.stem = nn.Sequential(layer(4, first, size=4, stride=2), layer(first, first))
        self.down = nn.ModuleList(
            nn.Sequential(layer(fewer, more, stride=2), layer(more, more)) for fewer, more in pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(more, fewer, 1) for fewer, more in pairs[::-1])
        self.up = nn.ModuleList(layer(fewer, max(fewer, 32)) for fewer, _ in pairs[::-1])
        self.head = nn.Conv2d(32, 8 + DIRECTIONS + 2, 1)
        with torch.no_grad():
            self.head.bias[:-1], self.head.bias[8:-2], self.head.bias[-1] = -4, -1, 1.3

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(values)]
        for down in self.down:
            levels.append(down(levels[-1]))
        values = levels.pop()
        for narrow, up in zip(self.narrow, self.up, strict=True):
            values = up(levels.pop() + functional.interpolate(narrow(values), scale_factor=2))
        return self.head(values)


@numba.njit(fastmath=True)
def draw_targets(midline: np.ndarray, radius: np.ndarray, full: np.ndarray, half: np.ndarray):
    """Add a worm to `full` (body, midline) and `half` (directions, tips, log width / 3)."""
    widest, side = radius.max(), full.shape[1]
    own = np.zeros((side, side), np.float32)
    spread, tip_spread = max(0.55, 0.3 * widest), max(1.3, 0.6 * widest)
    for i in range(len(midline) - 1):
        (ax, ay), (bx, by), reach = midline[i], midline[i + 1], widest + 3
        dx, dy = bx - ax, by - ay
        direction = math.atan2(dy, dx) / math.pi * DIRECTIONS
        for y in range(max(int(ay - reach), 0), min(int(ay + reach) + 2, side)):
            for x in range(max(int(ax - reach), 0), min(int(ax + reach) + 2, side)):
                share = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy), 0), 1)
                away = math.hypot(x - ax - share * dx, y - ay - share * dy)
                here = radius[i] + share * (radius[i + 1] - radius[i])
                dome = math.sqrt(max(1 - (away / (max(here, 0.55) + 0.35)) ** 2, 0))
                own[y, x] = max(own[y, x], dome * min(0.4 + here, 1))
                full[1, y, x] = max(full[1, y, x], math.exp(-0.5 * (away / spread) ** 2))
                if away < max(0.4 * here, 0.9):
                    half[-1, y // 2, x // 2] = math.log(2 * widest) / 3
                    for k in range(DIRECTIONS):
                        apart = abs((direction - k + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2)
                        half[k, y // 2, x // 2] = max(half[k, y // 2, x // 2], 1.25 - apart)
    for y in range(side):
        for x in range(side):
            one, other = BODY_LEVEL * own[y, x], full[0, y, x]
            full[0, y, x] = max(one, other) + min(one, other) / 3
    for end in (0, -1):
        x, y = (midline[end] - 0.5) / 2
        for row in range(max(int(y) - 4, 0), min(int(y) + 6, side // 2)):
            for column in range(max(int(x) - 4, 0), min(int(x) + 6, side // 2)):
                near = math.exp(-2 * (math.hypot(column - x, row - y) / tip_spread) ** 2)
                half[-2, row, column] = max(half[-2, row, column], near)


def background_of(scene: Scene, random: np.random.Generator) -> list[np.ndarray]:
    """Return none, or the median of a few frames. Real plates also shift, and their food moves."""
    if random.random() < 0.5:
        return []
    span = scene.expected_count if random.random() < 0.8 else 6
    a, b, c = (scene.render(-1 - back) for back in random.choice(span, 3, replace=False))
    median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)).astype(np.float32)
    if random.random() < 0.5:
        return [median]
    reach, size = math.exp(random.uniform(-2.5, 0.7)), math.exp(random.uniform(1.5, 5))
    y, x = (
        axis + reach * grain(median.shape, size, random)
        for axis in np.indices(median.shape, np.float32)
    )
    return [cv2.remap(median, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)]


def as_processed(images: list[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """Do to all `images` what cameras and editors do: sharpen, smear, write on and frame them."""
    images, brightest = [image.astype(np.float32) for image in images], float(images[0].max())
    if random.random() < 0.15:
        amount, reach = random.uniform(0.3, 1.5), random.uniform(0.7, 2)
        images = [each + amount * (each - cv2.GaussianBlur(each, (0, 0), reach)) for each in images]
    if random.random() < 0.1:
        across, down = random.permutation([0.1, random.uniform(0.5, 1.3)])
        images = [cv2.GaussianBlur(each, (0, 0), across, sigmaY=down) for each in images]
    for image in images[: random.integers(1, 3)] if random.random() < 0.06 else ():
        ink, text = np.zeros(image.shape, np.uint8), "".join(random.choice(list(LETTERS), 8))
        place, size = random.integers(0, SCENE_PX, 2) - (40, 0), random.uniform(0.3, 1.5)
        cv2.putText(
            ink, text, place.tolist(), 0, size, 255, int(random.integers(1, 4)), cv2.LINE_AA
        )
        image += ink / 255 * (random.choice((0, brightest)) - image)
    return [image.clip(0) for image in images]


def example(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one scene's input and its two sizes of targets, as bytes."""
    scene, random = training_scene(seed, SCENE_PX), np.random.default_rng(seed)
    full = np.zeros((2, SCENE_PX, SCENE_PX), np.float32)
    half = np.zeros((DIRECTIONS + 2, SCENE_PX // 2, SCENE_PX // 2), np.float32)
    for midline, radius in zip(scene._midline[:, -1], scene._radius, strict=True):
        if 2 * radius.max() < 12:
            draw_targets(midline, radius, full, half)
    images = as_processed([scene.render(-1), *background_of(scene, random)], random)
    if random.random() < 0.015 and full.any():  # Some programs save only a mask.
        images = [np.uint8(255) * ((full[0] > 0.2) ^ (random.random() < 0.3))]
    values = np.rint(network_input(*images) / INPUT_STEP).astype(np.int8)
    return values, *(np.rint(255 * each.clip(0, 1)).astype(np.uint8) for each in (full, half))


def crop(scene: tuple[np.ndarray, ...], random: np.random.Generator) -> list[np.ndarray]:
    """Return a random part of a scene, mirrored or turned at random."""
    top, left = random.integers(0, (SCENE_PX - CROP_PX) // 2 + 1, 2)
    parts = [
        each[:, step * top :, step * left :][:, : step * CROP_PX // 2, : step * CROP_PX // 2]
        for each, step in zip(scene, (2, 2, 1), strict=True)
    ]
    directions = np.arange(DIRECTIONS)
    for axis in (1, 2):
        if random.random() < 0.5:
            parts, directions = [np.flip(each, axis) for each in parts], -directions % DIRECTIONS
    if random.random() < 0.5:
        parts = [each.swapaxes(1, 2) for each in parts]
        directions = directions[(DIRECTIONS // 2 - np.arange(DIRECTIONS)) % DIRECTIONS]
    parts[2] = parts[2][[*directions, -2, -1]]
    if random.random() < 0.15:  # A picture is padded with zeros to a size that the network takes.
        parts, axis = [each.copy() for each in parts], random.integers(1, 3)
        kept = 49 + random.integers(CROP_PX // 2 - 49)
        for each, step in zip(parts, (2, 2, 1), strict=True):
            each.swapaxes(0, axis)[step * kept :] = 0
    return parts


def loss_of(outputs: torch.Tensor, full: torch.Tensor, half: torch.Tensor) -> torch.Tensor:
    """Score bodies, midlines and tips everywhere, and directions and widths along midlines."""
    entropy = functional.binary_cross_entropy_with_logits
    on_line = half[:, -1] > 0
    there, wanted = (each.movedim(1, -1)[on_line] for each in (outputs, half))
    along = entropy(there[:, 8:-2], wanted[:, :-2], reduction="sum") / DIRECTIONS
    along += abs(there[:, -1] - 3 * wanted[:, -1]).sum() / 2
    squares = functional.pixel_unshuffle(full, 2)
    return (
        entropy(outputs[:, :4], squares[:, :4])
        + 2 * entropy(outputs[:, 4:8], squares[:, 4:])
        + 2 * entropy(outputs[:, -2], half[:, -2])
        + 0.6 * along / on_line.numel()
    )


def train(steps: int, output: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    random, scenes = np.random.default_rng(0), [example(seed) for seed in range(FIRST_SCENES)]
    network = UNet().to(device, memory_format=torch.channels_last)
    # Muon needs fewer steps than Adam, but takes only matrices. These share the kernels' memory.
    kernels = [each for each in network.parameters() if each.ndim == 4][:-1]
    matrices = [each.data.movedim(1, -1).view(len(each), -1) for each in kernels]
    others = [each for each in network.parameters() if all(each is not one for one in kernels)]
    optimisers = (
        torch.optim.Muon(matrices, lr=2.5e-3, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=2.5e-3, weight_decay=0),
    )
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda at: min(at / 100 + 0.01, 1.005 - at / steps))
        for each in optimisers
    ]
    losses = []
    for step in range(1, steps + 1):
        if step % STEPS_PER_SCENE == 0:
            scenes = [*scenes[1 - MOST_SCENES :], example(FIRST_SCENES + step)]
        crops = [crop(scenes[index], random) for index in random.integers(len(scenes), size=BATCH)]
        values, full, half = (
            torch.from_numpy(np.stack(each)).to(device, memory_format=torch.channels_last)
            for each in zip(*crops, strict=True)
        )
        with torch.autocast(device, torch.bfloat16):
            outputs = network(values * INPUT_STEP)
        loss = loss_of(outputs.float(), full / 255, half / 255)
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.movedim(1, -1).reshape(matrix.shape)
        for each in (*optimisers, *schedules):
            each.step()
        losses.append(loss.item())
        if step % 1000 == 0 or step == steps:
            print(f"step {step:,} of {steps:,}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
            save(network, output)


def save(network: UNet, output: Path) -> None:
    sample = torch.zeros(1, 4, CROP_PX, CROP_PX, device=network.head.bias.device)
    sizes = {"input": {2: "rows", 3: "columns"}}
    # The newer exporter writes operators that OpenCV 4 does not read.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (sample,),
            output,
            input_names=["input"],
            dynamic_axes=sizes,
            opset_version=13,
            dynamo=False,
        )


if __name__ == "__main__":
    train(int(sys.argv[1]) if sys.argv[1:] else STEPS, Path(*sys.argv[2:] or [WEIGHTS]))
