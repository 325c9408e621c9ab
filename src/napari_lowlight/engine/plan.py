"""Everything global about a job, decided once. A plan holds no pixels, so it travels to a cluster."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..arrays.axes import Layout
from ..arrays.levels import Levels
from ..errors import LowlightError
from ..models.store import Model
from ..nets.base import FLOOR, lift_to, mean_of
from .device import choose_device
from .look import Look
from .settings import Settings
from .survey import Survey
from .tone import FLUX_HALO

_BRIGHTEST_IN_A_STACK = 0.8


@dataclass(frozen=True)
class Plan:
    """`parts` asks for the four Retinex layers in place of the enhanced image."""

    model: Model
    layout: Layout
    dtype: np.dtype
    levels: list[Levels]
    exposure: str | float
    gain: float | None  # shared by a stack
    strength: float
    tile_size: int
    device: str
    parts: bool

    @property
    def halo(self) -> int:
        network = self.model.network
        return round_up(network.halo + FLUX_HALO * self.model.linear, network.align)

    @property
    def step(self) -> tuple[int, int]:
        """Equal tiles that cover a plane."""
        align = self.model.network.align
        height, width = (round_up(-(-n // -(-n // self.tile_size)), align) for n in self.layout.size)
        return height, width

    @property
    def outputs(self) -> list[tuple[Layout, np.dtype]]:
        floats = np.dtype(np.float32)
        if not self.parts:
            return [(self.layout, floats if self.model.linear else self.dtype)]
        colour = self.layout.with_samples(self.layout.colours)
        light = self.layout.with_samples(min(self.layout.colours, self.model.network.light_channels))
        return [(colour, floats), (light, floats), (light, floats), (colour, floats)]

    def exposure_for(self, look: Look) -> Tensor:
        """The wanted mean of each plane."""
        own = mean_of(look.thumbnail)
        if self.gain is not None:
            return ((own + FLOOR) * self.gain - FLOOR).clamp(
                torch.zeros_like(own), own.clamp(min=_BRIGHTEST_IN_A_STACK)
            )
        return _own_exposure(self.model, look, self.exposure)


def make_plan(survey: Survey, settings: Settings, parts: bool = False) -> Plan:
    check(survey, settings)
    model = survey.model
    exposure = "keep" if model.linear else settings.exposure
    shared = settings.shared_gain and survey.layout.count > 1 and exposure != "keep"
    return Plan(
        model=model,
        layout=survey.layout,
        dtype=survey.image.dtype,
        levels=survey.levels,
        exposure=exposure,
        gain=shared_gain(model, survey.sample(), exposure) if shared else None,
        strength=float(settings.strength),
        tile_size=int(settings.tile_size or model.network.tile),
        device=settings.device,
        parts=parts,
    )


def check(survey: Survey, settings: Settings) -> None:
    """Raise if these settings cannot be used on this image, without reading it."""
    choose_device(settings.device)
    if survey.model.linear and not isinstance(settings.exposure, str):
        raise LowlightError(
            f"The model {survey.model.card.name!r} keeps measured intensities, so it takes no exposure; "
            "choose the model 'photo' to brighten the pixels."
        )


def shared_gain(model: Model, look: Look, exposure: str | float) -> float:
    """The gain that suits the brighter planes, so that fades stay fades and few planes are overexposed."""
    own = mean_of(look.thumbnail).flatten()
    filled = ~look.constant
    if not filled.any():
        return 1.0
    brighter = filled & (own >= own[filled].quantile(0.75, interpolation="lower"))
    return float(lift_to(look.thumbnail, _own_exposure(model, look, exposure)).flatten()[brighter].quantile(0.5))


def _own_exposure(model: Model, look: Look, exposure: str | float) -> Tensor:
    if exposure == "auto":
        return model.meter(look.thumbnail, look.grain)
    own = mean_of(look.thumbnail)
    return own if exposure == "keep" else torch.full_like(own, float(exposure))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
