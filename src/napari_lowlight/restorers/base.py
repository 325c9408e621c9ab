"""The one interface between the engine and what is done to the pixels."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box, Size
from ..arrays.levels import Levels
from ..nets.base import Network, Place
from ..options import Options
from .relight.meter import Meter

BATCH_PIXELS = 2**18  # small planes go through a network together, up to this many pixels
_MOST_PLANES = 64
FLOAT = np.dtype(np.float32)

ReadPlanes = Callable[[Box], np.ndarray]  # gives any part of some planes as (N, Y, X, S)


class Trained(Protocol):
    """What a restorer needs of a model."""

    network: Network
    meter: Meter | None

    @property
    def name(self) -> str: ...


class Backend(NamedTuple):
    """The model's network on a device, and the context to run it in."""

    network: Any
    device: torch.device
    precision: Callable[[], AbstractContextManager[object]]


class Output(NamedTuple):
    samples: int
    dtype: np.dtype


@dataclass(frozen=True)
class Tile:
    """Consecutive planes (N, Y, X, S) of one channel. All but `planes` and `core` is context.

    It has all the context that the restorer asked for, except past the ends of the image.
    """

    pixels: np.ndarray
    planes: slice
    core: Box
    place: Place
    memo: dict[str, Any]  # a preview hands the same one back until more than a slider changes

    @property
    def original(self) -> np.ndarray:
        return self.pixels[(self.planes, *self.core)]


class Prepared(NamedTuple):
    """What `prepare` gave for the wanted planes of a tile, and for each other plane that they look at."""

    own: Any
    layout: Layout
    indices: list[Index]
    others: Mapping[Index, Any]


class Restorer(ABC):
    """Made for one image, of which it keeps no pixels, so that it can travel to a cluster."""

    kind: ClassVar[str]  # its name in model files
    networks: ClassVar[tuple[type[Network], ...]]
    keeps_intensities: ClassVar[bool]

    neighbour_axis: str | None = None  # along which a tile needs `reach` more planes on each side
    reach = 0

    def __init__(self, model: Trained, image: Any, layout: Layout, options: Options) -> None:
        """Decide whatever holds for the whole image."""
        self.model, self.layout, self.dtype = model, layout, image.dtype
        self.colours = layout.colours  # the samples that are restored; the rest is alpha
        self.align, self.halo, self.tile_size = model.network.align, model.network.halo, model.network.tile
        self._adopt(options)

    def adjusted(self, options: Options) -> Self:
        """The same, with another exposure, shadows or strength. It does not read the image again."""
        other = copy.copy(self)
        other._adopt(options)
        return other

    def _adopt(self, options: Options) -> None:
        self.options = options

    def planes_per_tile(self, size: Size) -> int:
        return planes_per_batch(size)

    def prepare(self, read: ReadPlanes, size: Size, channel: int) -> Any:
        """Whatever a tile cannot know about its own planes. It holds for any exposure, shadows and strength."""
        return None

    def looks_at(self, layout: Layout, index: Index) -> list[Index]:
        """The other planes whose `prepare` a plane needs, in their order. It needs none of their pixels."""
        return []

    def decide(self, prepared: Prepared) -> Any:
        """What all tiles of some planes share, with the options of the moment. `restore` gets it back."""
        return prepared.own

    @abstractmethod
    def outputs(self, layers: bool) -> list[Output]:
        """What `restore` gives: the result alone or, with `layers`, the four of a `Retinex`."""

    @abstractmethod
    def restore(self, tile: Tile, decided: Any, backend: Backend, layers: bool) -> list[np.ndarray]:
        """The wanted part of a tile, as (N, Y, X, colours) with values that fit the outputs' dtypes."""

    @abstractmethod
    def display_limits(self, image: Any) -> Levels:
        """Contrast limits for the result."""

    def _blended(self, result: np.ndarray, original: np.ndarray, untouched: np.ndarray | None) -> np.ndarray:
        """Apply the strength, and give the `untouched` pixels their own values back."""
        if self.options.strength < 1:
            with np.errstate(invalid="ignore"):
                result = original + np.float32(self.options.strength) * (result - original)
        return result if untouched is None else np.where(untouched, original, result)


def planes_per_batch(size: Size) -> int:
    return max(1, min(_MOST_PLANES, BATCH_PIXELS // (size[0] * size[1])))


def retinex_layers(result: np.ndarray, original: np.ndarray, light: np.ndarray, relit: np.ndarray) -> list[np.ndarray]:
    """The layers that multiply back to the result, and add up to the input."""
    reflectance = result / relit
    with np.errstate(invalid="ignore"):
        return [reflectance, light, relit, original - reflectance * light]


def to_pixels(planes: torch.Tensor) -> np.ndarray:
    """(N, C, Y, X) on any device to (N, Y, X, C)."""
    return np.moveaxis(planes.cpu().numpy(), 1, -1)
