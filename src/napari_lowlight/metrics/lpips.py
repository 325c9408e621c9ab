"""LPIPS (Zhang et al. 2018) through torchmetrics."""

from functools import cache
from typing import Any

import numpy as np
import torch

from ..arrays.boxes import equal_parts, grid, whole
from ..errors import LowlightError, import_extra
from ..models.vgg import vgg_layers

_SMALLEST, _LARGEST = 32, 1024


@cache
def _network() -> Any:
    backbone = vgg_layers("vgg16", None, "lpips")
    # The public wrapper insists on downloading its backbone from a second host; these are the same weights.
    library = import_extra("torchmetrics.functional.image.lpips", "lpips", "LPIPS")
    network = library._NoTrainLpips(net="vgg", pnet_rand=True)
    network.net.load_state_dict(dict(zip(network.net.state_dict(), backbone.state_dict().values(), strict=True)))
    return network.eval().to(memory_format=torch.channels_last)


@torch.inference_mode()
def lpips(image: np.ndarray, reference: np.ndarray) -> float:
    """Planes are (Y, X, colours) in [0, 1]. Large ones are scored in equal parts, to bound memory."""
    height, width = image.shape[:2]
    if min(height, width) < _SMALLEST:
        raise LowlightError(
            f"LPIPS needs at least {_SMALLEST} x {_SMALLEST} pixels, but the image is {height} x {width}."
        )
    rows, columns = (equal_parts(n, _LARGEST) for n in (height, width))
    distances = []
    for box in grid(whole((height, width)), (rows, columns)):
        pair = (torch.from_numpy(plane[box].clip(0, 1)).float().permute(2, 0, 1) for plane in (image, reference))
        distances.append(float(_network()(*(part.expand(1, 3, -1, -1) for part in pair), normalize=True)))
    return float(np.mean(distances))
