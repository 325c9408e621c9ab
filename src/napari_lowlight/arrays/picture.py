"""An array together with what its file says about it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import LowlightError

MOST_DECODED_PIXELS = 500_000_000
Origin = Literal["microscope", "camera"] | None  # what a file's format and tags say about it


@dataclass(frozen=True, eq=False)
class Picture(np.lib.mixins.NDArrayOperatorsMixin):
    """What `imread` returns. It acts as an array; `enhance` and `imwrite` carry its metadata along.

    `data` is a numpy array or, for large files, a lazy one. `scale` and `units` are by axis letter.
    """

    data: Any
    axes: str
    scale: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    icc_profile: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)
    ome: bool = False
    pyramid: list[Any] = field(default_factory=list, repr=False)  # the coarser levels
    video: Path | None = None  # where sound and timing come from
    origin: Origin = None
    depth: np.dtype | None = None  # the integers that denoised floats were measured in

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def with_data(self, data: Any) -> "Picture":
        return replace(self, data=data, pyramid=[])

    def at_measured_depth(self, pixels: np.ndarray) -> np.ndarray:
        """For formats without floats: denoised pixels as the detector would have counted them."""
        if self.depth is None or pixels.dtype.kind != "f":
            return pixels
        return np.rint(pixels).clip(0, np.iinfo(self.depth).max).astype(self.depth)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = np.asarray(self.data, dtype)
        return array.copy() if copy else array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        plain = (value.data if isinstance(value, Picture) else value for value in inputs)
        if any(out is self for out in options.get("out", ())):  # `picture += 1` makes a new array
            del options["out"]
        return getattr(ufunc, method)(*plain, **options)

    def __getitem__(self, key: Any) -> Any:
        return self.data[key]

    def __len__(self) -> int:
        return len(self.data)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "data":
            raise AttributeError(name)
        return getattr(self.data, name)


def check_decodable(pixels: int) -> None:
    """Refuse, from its header, an image that would have to be decoded in one enormous piece."""
    if pixels > MOST_DECODED_PIXELS:
        raise LowlightError(f"it claims {pixels:,} pixels in one piece, and the limit is {MOST_DECODED_PIXELS:,}")


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation to (Y, X, ...)."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
