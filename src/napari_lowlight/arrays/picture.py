"""An array together with what its file says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import LowlightError
from .units import converted

MOST_DECODED_PIXELS = 500_000_000
Origin = Literal["microscope", "camera"] | None  # what a file's format and tags say about it
_MOST_PIXELS_PER_UNIT = 10**8  # what the resolution fields of all formats can hold


@dataclass(frozen=True)
class Channel:
    """How a channel is called and shown. It is false if nothing is known."""

    name: str = ""
    colour: tuple[int, int, int] | None = None  # red, green and blue, up to 255
    limits: tuple[float, float] | None = None  # the display range
    lut: np.ndarray | None = field(default=None, repr=False, compare=False)  # (256, 3), if no ramp to `colour`

    @classmethod
    def showing(cls, lut: np.ndarray) -> "Channel":
        red, green, blue = lut[lut.sum(1).argmax()].tolist()
        ramp = cls(colour=(red, green, blue))
        return ramp if np.array_equal(ramp.table, lut) else replace(ramp, lut=np.ascontiguousarray(lut))

    @property
    def table(self) -> np.ndarray:
        ramp = np.arange(256)[:, None] * np.array(self.colour or (255, 255, 255)) // 255
        return ramp.astype(np.uint8) if self.lut is None else self.lut

    def __bool__(self) -> bool:
        return bool(self.name or self.colour or self.limits)


@dataclass(frozen=True, eq=False)
class Picture(np.lib.mixins.NDArrayOperatorsMixin):
    """What `imread` returns. It acts as an array; `enhance` and `imwrite` carry its metadata along.

    `data` is a numpy array or, for large files, a lazy one. `scale`, `units` and `translation` are by axis letter.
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
    depth: np.dtype | None = None  # the dtype that denoised floats were measured in
    translation: dict[str, float] = field(default_factory=dict)  # of the first pixel, in `units`
    channels: tuple[Channel, ...] = ()
    name: str = ""  # among the series of its file
    xmp: bytes | None = field(default=None, repr=False)
    history: str = field(default="", repr=False)  # a line of JSON for each time that it was enhanced
    source_levels: tuple[tuple[int, ...], ...] = field(default=(), repr=False)  # the shapes of its source's pyramid
    native: Mapping[str, Any] = field(default_factory=dict, repr=False)  # by format: what only that one can hold

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def geometry(self) -> object:
        """What must stay the same for the labels and the placement in a source to hold."""
        return self.axes, tuple(self.shape), dict(self.scale), dict(self.units), dict(self.translation)

    @property
    def own_channels(self) -> tuple[Channel, ...]:
        """`channels`, unless other data or other axes have outdated them."""
        count = self.shape[self.axes.index("C")] if "C" in self.axes else 1
        return self.channels if len(self.channels) == count else ()

    @property
    def coarser_shapes(self) -> list[tuple[int, ...]]:
        """Of its own pyramid, or of that of its source."""
        if self.pyramid:
            return [tuple(level.shape) for level in self.pyramid]
        return list(self.source_levels[1:]) if self.source_levels[:1] == (tuple(self.shape),) else []

    def pixels_per(self, unit: str) -> tuple[float, float] | None:
        """Across and down."""
        width, height = (converted(self.scale.get(axis, 0), self.units.get(axis), unit) for axis in "XY")
        return (1 / width, 1 / height) if width and height and min(width, height) * _MOST_PIXELS_PER_UNIT > 1 else None

    def with_data(self, data: Any) -> "Picture":
        return replace(self, data=data, pyramid=[], source_levels=(tuple(self.shape), *self.coarser_shapes))

    def at_measured_depth(self, pixels: np.ndarray) -> np.ndarray:
        """Denoised pixels as the detector would have counted them."""
        return pixels if self.depth is None or pixels.dtype.kind != "f" else in_dtype(pixels, self.depth)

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


def in_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats, rounded and held within the limits of an integer dtype."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    highest = np.nextafter(values.dtype.type(limits.max + 1), 0)  # the limit itself may round upwards
    rounded = np.rint(values)
    return rounded.clip(limits.min, highest, out=rounded).astype(dtype)


def check_decodable(pixels: int) -> None:
    """Refuse, from its header, an image that would have to be decoded in one enormous piece."""
    if pixels > MOST_DECODED_PIXELS:
        raise LowlightError(f"it claims {pixels:,} pixels in one piece, and the limit is {MOST_DECODED_PIXELS:,}")


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation to (Y, X, ...)."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
