"""A detector's calibration as named arrays, in which form it is stored with the tracks."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from undula.tracking.detection.calibration import Setup
from undula.tracking.detection.contrast import Clutter
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.segmentation import StaticBackground


def setup_to_arrays(setup: Setup) -> dict[str, np.ndarray]:
    """Return the arrays from which `setup_from_arrays` restores a calibration exactly."""
    static = setup.static
    numbers = {
        "params": setup.params and asdict(setup.params),
        "objects": setup.objects,
        "reduction": static.reduction,
        "network_width": static.network_width,
    }
    arrays = {"plate": static.plate, "usual": static.usual}
    if static.sample_images:
        arrays["sample_images"] = np.stack(static.sample_images)
    if static.clutter:
        # Most of a plate has no clutter, so only the pixels that have some are stored.
        for name, image in vars(static.clutter).items():
            pixels = np.flatnonzero(image != 0).astype(np.uint32)
            numbers[f"{name}_shape"] = image.shape
            arrays |= {f"{name}_pixels": pixels, f"{name}_values": image.ravel()[pixels]}
    text = json.dumps(numbers, default=lambda value: value.item())
    arrays["numbers"] = np.frombuffer(text.encode(), np.uint8)
    return {name: values for name, values in arrays.items() if values is not None}


def setup_from_arrays(arrays: Mapping[str, np.ndarray]) -> Setup:
    """Return the calibration that `setup_to_arrays` was given."""
    numbers = json.loads(arrays["numbers"].tobytes())

    def clutter_image(name: str) -> np.ndarray:
        values = arrays[f"{name}_values"]
        image = np.zeros(numbers[f"{name}_shape"], values.dtype)
        image.flat[arrays[f"{name}_pixels"]] = values
        return image

    params, clutter = None, None
    if fields := numbers["params"]:
        fields["features"] = tuple(fields["features"])
        fields["lettering"] = tuple(map(tuple, fields["lettering"]))
        params = DetectionParams(**fields)
    if "fine_values" in arrays:
        clutter = Clutter(clutter_image("fine"), clutter_image("coarse"))
    static = StaticBackground(
        clutter=clutter,
        plate=arrays.get("plate"),
        usual=arrays.get("usual"),
        reduction=numbers["reduction"],
        network_width=numbers["network_width"],
        sample_images=list(arrays.get("sample_images", ())),
    )
    return Setup(params, numbers["objects"], static)
