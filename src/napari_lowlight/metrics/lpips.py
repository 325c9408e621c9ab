"""LPIPS (Zhang et al. 2018), with the weights that torchmetrics ships."""

from functools import cache
from importlib import metadata

import numpy as np
import torch
from torch import Tensor

from ..arrays.boxes import equal_parts, grid, whole
from ..errors import LowlightError
from ..models.vgg import VGG

_SMALLEST, _LARGEST = 32, 1024
_TAPS = (4, 9, 16, 23, 30)  # the ends of VGG-16's blocks


@cache
def _network() -> tuple[VGG, list[Tensor]]:
    """VGG, and a weight for each of its channels. Importing torchmetrics would import torchvision, and so triton."""
    try:
        file = metadata.distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
    except metadata.PackageNotFoundError as error:
        raise LowlightError(
            'LPIPS needs torchmetrics: run pip install "napari-lowlight[lpips]", or pip install ".[lpips]" in a clone.'
        ) from error
    weights = torch.load(str(file), "cpu", weights_only=True)
    return VGG("vgg16", _TAPS, None, "lpips"), [weights[f"lin{n}.model.1.weight"] for n in range(len(_TAPS))]


def _distance(image: Tensor, reference: Tensor) -> float:
    vgg, weights = _network()
    layers = zip(weights, vgg(image), vgg(reference), strict=True)
    return sum(float(((_unit(a) - _unit(b)).square() * weight).sum(1).mean()) for weight, a, b in layers)


def _unit(features: Tensor) -> Tensor:
    return features * (features.square().sum(1, keepdim=True) + 1e-8).rsqrt()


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
        distances.append(_distance(*(part.expand(1, 3, -1, -1) for part in pair)))
    return float(np.mean(distances))
