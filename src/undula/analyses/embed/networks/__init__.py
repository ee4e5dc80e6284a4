"""The neural networks and their training. Only this package imports PyTorch."""

import numpy as np
import torch

from undula.analyses.embed.networks.base import Network
from undula.analyses.embed.networks.compact import Compact
from undula.analyses.embed.networks.paper import Paper

Weights = dict[str, np.ndarray]


def build(
    preset: str, *, device: torch.device, weights: Weights | None = None, seed: int = 0
) -> Network:
    """Return a network with these weights, or random ones. Raise ValueError if they do not fit."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = Paper() if preset == "paper" else Compact()
    if weights is not None:
        try:
            network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
        except RuntimeError as error:
            raise ValueError(f"its weights are not those of the {preset} model") from error
    return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def weights_of(network: Network) -> Weights:
    """Return a copy of the network's weights."""
    return {name: each.cpu().numpy().copy() for name, each in network.state_dict().items()}
