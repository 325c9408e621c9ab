"""The restorers as modules, from whole images to whole results. Every step is the restorer's own."""

from abc import abstractmethod
from contextlib import nullcontext
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..arrays.boxes import EVERYTHING
from ..models.store import Model
from ..nets.base import Place, SceneNetwork
from ..nets.stack_denoiser import REACH, StackDenoiser
from ..options import Options
from ..restorers.base import Backend
from ..restorers.denoise.defects import mended
from ..restorers.denoise.neighbours import OFFSETS, trusted_difference
from ..restorers.denoise.restorer import corrected, mirrored_to_cells, without_huge
from ..restorers.plane_stats import whole_plane_stats
from ..restorers.relight.exposure import judge
from ..restorers.relight.lighting import Lighting, relit_tile
from ..restorers.relight.shadows import Exposure
from ..restorers.relight.thumbnails import black_to_white, without_borders
from .operators import PortableOperators

IMAGE_AXES = {0: "batch", 2: "y", 3: "x"}
_EXAMPLE_SIZE = (37, 53)  # a trace takes any other size, so a small one is quickest


class Graph(nn.Module):
    """`inputs` and `output` name each tensor, and `axes` those of its axes that take any size."""

    inputs: ClassVar[tuple[str, ...]]
    output: ClassVar[str]
    axes: ClassVar[dict[str, dict[int, str]]]
    usage: ClassVar[str]

    def __init__(self, model: Model) -> None:
        super().__init__()
        own = model.copy()  # tracing must not touch a network that another thread may be running
        self.network, self.meter = own.network, own.meter
        self.card, self.digest = own.card, own.digest
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        with PortableOperators():
            return self.restore(*inputs)

    @abstractmethod
    def restore(self, *inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def example(self) -> tuple[Tensor, ...]:
        """Inputs to trace with. Their values do not matter."""


class StackGraph(Graph):
    inputs, output = ("planes",), "denoised"
    axes: ClassVar = {"planes": IMAGE_AXES, "denoised": IMAGE_AXES}
    usage = (
        "planes: float32 (N, 7, Y, X) in the image's units; where a neighbour is missing, repeat the middle plane. "
        "denoised: the middle plane, (N, 1, Y, X) in the same units."
    )
    reach: ClassVar[int] = REACH

    def restore(self, *inputs: Tensor) -> Tensor:
        assert isinstance(self.network, StackDenoiser)
        (stack,), depth = inputs, 2 * self.reach + 1
        planes = mended(mirrored_to_cells(without_huge(stack.flatten(0, 1)[:, None])))
        detail = self.network.detail(planes.planes)
        own = slice(self.reach, None, depth)
        if self.reach:
            others = (slice(self.reach + offset, None, depth) for offset in OFFSETS)
            features = torch.cat([detail[own], *(trusted_difference(detail, planes, own, at) for at in others)], 1)
        else:
            features = F.pad(detail, (0, 0, 0, 0, 0, len(OFFSETS)))
        result, defects = corrected(planes, own, self.network.correction(features), (stack.shape[2], stack.shape[3]))
        return (result if defects is None else torch.where(defects, stack[:, self.reach], result))[:, None]

    def example(self) -> tuple[Tensor, ...]:
        return (torch.zeros(2, 2 * self.reach + 1, *_EXAMPLE_SIZE),)


class PlaneGraph(StackGraph):
    usage = "planes: float32 (N, 1, Y, X) in the image's units. denoised: the same, with each plane denoised alone."
    reach = 0


class PhotoGraph(Graph):
    inputs, output = ("image", "exposure"), "enhanced"
    axes: ClassVar = {"image": IMAGE_AXES, "exposure": {0: "batch"}, "enhanced": IMAGE_AXES}
    usage = (
        "image: float32 RGB (N, 3, Y, X) from 0 to 1. exposure: float32 (N,), the wanted mean brightness of each image "
        "between 0 and 1, or 0 to let the model judge it. enhanced: like the image."
    )

    def restore(self, *inputs: Tensor) -> Tensor:
        assert isinstance(self.network, SceneNetwork) and self.meter is not None
        image, means = inputs[0], inputs[1].view(-1, 1, 1, 1)
        gaps = ~image.isfinite()
        unit = image.masked_fill(gaps, 0)
        stats = without_borders(whole_plane_stats(unit, gaps, black_to_white))
        given, judged = (judge(stats.picture, self.meter, self.network.tone, Options(), how) for how in (means, None))
        exposure = Exposure(*(torch.where(means > 0, *parts) for parts in zip(given, judged, strict=True)))
        place, backend = Place(0, 0, *image.shape[2:]), Backend(self.network, image.device, nullcontext)
        lighting = Lighting(stats, exposure, stats.thumbnail)
        (result,) = relit_tile(unit, gaps, place, EVERYTHING, {}, lighting, backend, lights=False)
        return torch.where(gaps | stats.constant.view(-1, 1, 1, 1), image, result)

    def example(self) -> tuple[Tensor, ...]:
        return torch.zeros(2, 3, *_EXAMPLE_SIZE), torch.zeros(2)
