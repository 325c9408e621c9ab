"""The options of `enhance` and `decompose`, checked in one place for every interface."""

import os
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

from ..arrays.levels import Levels
from ..errors import LowlightError

if TYPE_CHECKING:
    from ..models.store import Model

ModelChoice: TypeAlias = "str | os.PathLike[str] | Model"
SMALLEST_TILE = 16

HELP = {
    "model": "auto takes photo for colour and 8-bit pictures, and fluorescence for measured data.",
    "exposure": "auto judges the scene, keep only denoises, and a number in (0, 1) is the wanted mean.",
    "strength": "Blends from the input (0) to the full result (1).",
    "axes": "One letter a dimension: T time, Z depth, C channel, Y, X, and S for RGB(A).",
    "in_range": "The values of black and white, such as 0 4095 for a 12-bit photo.",
    "shared_gain": "Give a whole stack one gain, so that it does not flicker and fades stay fades.",
    "tile_size": "Side of a tile in pixels. Smaller tiles need less memory and give the same result.",
    "device": "auto, cpu, cuda, cuda:N or mps.",
}


@dataclass(frozen=True)
class Settings:
    model: ModelChoice = "auto"
    exposure: str | float = "auto"
    strength: float = 1.0
    axes: str | None = None
    in_range: tuple[float, float] | None = None
    shared_gain: bool = True
    tile_size: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        exposure, strength, tile = self.exposure, self.strength, self.tile_size
        named = isinstance(exposure, str) and exposure in ("auto", "keep")
        if not (named or (isinstance(exposure, Real) and 0 < float(exposure) < 1)):
            raise LowlightError(f"The exposure must be 'auto', 'keep' or between 0 and 1, not {exposure!r}.")
        if not (isinstance(strength, Real) and 0 <= float(strength) <= 1):
            raise LowlightError(f"The strength must be from 0 to 1, not {strength!r}.")
        if tile is not None and not (isinstance(tile, Integral) and tile >= SMALLEST_TILE):
            raise LowlightError(f"The tile size must be a whole number of {SMALLEST_TILE} or more, not {tile!r}.")
        if self.in_range is not None:
            object.__setattr__(self, "in_range", tuple(Levels.given(self.in_range)))
        object.__setattr__(self, "device", str(self.device))

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
