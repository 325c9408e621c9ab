"""Which axis is which: from any array to planes of shape (Y, X, S), and back."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LowlightError, explained
from .boxes import EVERYTHING, Box

Index = tuple[int, ...]
MOST_VALUES = 10**12
_MOST_CHANNELS_LAST = 16

_NAMES = {
    "Y": ("y", "row", "rows", "height"),
    "X": ("x", "col", "cols", "column", "columns", "width"),
    "S": ("s", "rgb", "rgba", "sample", "samples", "color", "colour"),
    "C": ("c", "ch", "channel", "channels", "band", "wavelength"),
    "T": ("t", "time", "frame", "frames"),
    "P": ("p", "position", "positions", "pos", "stage", "scene", "series", "well", "site", "field", "fov", "tile"),
    "Z": ("z", "depth", "plane", "slice"),
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names}


def as_image(image: Any) -> Any:
    """Check that this is an array of real numbers, without loading a lazy one."""
    if not (isinstance(getattr(image, "dtype", None), np.dtype) and hasattr(image, "__getitem__")):
        if isinstance(image, str | os.PathLike):
            raise LowlightError(f"The image must be an array, not the name {os.fspath(image)!r}; open it with imread.")
        with explained(f"The {type(image).__name__} is not one array"):
            try:
                image = np.asarray(image)  # nested lists, Pillow images and torch tensors
            except ValueError as error:
                raise LowlightError("The images in the list differ in shape; pass them one at a time.") from error
    if any(math.isnan(length) for length in image.shape):
        raise LowlightError("The array's shape is not known yet; call its compute_chunk_sizes() first.")
    if math.prod(image.shape) == 0:
        raise LowlightError(f"The image is empty: its shape is {tuple(image.shape)}.")
    if image.dtype.kind not in "uif":
        kind = {"b": "boolean", "c": "complex"}.get(image.dtype.kind, str(image.dtype))
        raise LowlightError(f"The image must hold integers or floats, not {kind} values.")
    if math.prod(image.shape) > MOST_VALUES:
        raise LowlightError(f"An image of shape {tuple(image.shape)} is past the limit of {MOST_VALUES:,} values.")
    if len(image.shape) < 2:
        raise LowlightError(f"The image needs at least 2 dimensions, but its shape is {tuple(image.shape)}.")
    return image


def read_part(image: Any, key: Any) -> np.ndarray:
    """Load part of any array, with its mask if it has one. A damaged lazy file fails only now."""
    with explained("Cannot read the image"):
        part = image[key]
        part = part.compute() if hasattr(part, "compute") else part
        return part if np.ma.isMaskedArray(part) else np.asarray(part)


def guess_axes(shape: Sequence[int], names: Sequence[object] = (), rgb: bool | None = None) -> str:
    """Guess axis letters from a shape and, where they tell, the names of its dimensions.

    >>> guess_axes((23, 400, 600, 3)), guess_axes((2, 512, 512)), guess_axes((9, 30, 2, 64, 64))
    ('TYXS', 'CYX', 'TZCYX')
    >>> guess_axes((64, 64, 5), ["y", "x", "time"])
    'YXT'
    """
    letters = [_LETTERS.get(str(name).lower(), "") for name in names]
    letters = letters if len(letters) == len(shape) else [""] * len(shape)
    if rgb is None:
        rgb = len(shape) > 2 and shape[-1] in (3, 4) and "S" not in letters
        rgb = rgb and (not letters[-1] or (letters[-1] == "C" and shape[-1] == 3))
    if rgb:
        letters[-1] = "S"
    elif len(shape) > 2 and not letters[-1] and "C" not in letters and _has_channels_last(shape):
        letters[-1] = "C"
    for letter in "XY":
        if letter not in letters and "" in letters:
            letters[max(i for i, known in enumerate(letters) if not known)] = letter
    unnamed = [i for i, known in enumerate(letters) if not known]
    short = [i for i in unnamed if 1 < shape[i] <= 4]
    if short and not {"C", "S"} & set(letters):
        letters[short[-1]] = "C"
        unnamed.remove(short[-1])
    order = "TZ" if "S" in letters or len(unnamed) > 1 else "ZT"
    spare = [letter for letter in order if letter not in letters]
    if len(unnamed) > len(spare) and not {"C", "S"} & set(letters):
        spare.append("C")
    spare = ["Q"] * (len(unnamed) - len(spare)) + spare
    for i, letter in zip(unnamed, spare, strict=False):
        letters[i] = letter
    return "".join(letters)


def _has_channels_last(shape: Sequence[int]) -> bool:
    last, side = shape[-1], min(shape[-3:-1])
    return last <= 2 < side or (last <= _MOST_CHANNELS_LAST and 3 * last <= side)


@dataclass(frozen=True)
class Layout:
    """An array's shape and axis letters. Every axis but Y, X and S counts planes."""

    axes: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: Any, axes: str | None = None) -> "Layout":
        shape = tuple(int(n) for n in image.shape)
        if axes is None:
            axes = getattr(image, "axes", None) or guess_axes(shape, getattr(image, "dims", ()))
        return cls(str(axes).upper(), shape)

    def __post_init__(self) -> None:
        axes = self.axes
        if len(axes) != len(self.shape):
            raise LowlightError(f"The axes {axes!r} need one letter for each dimension of {self.shape}.")
        once = all(axes.count(letter) <= 1 for letter in "TZCYXS")
        if not (axes.isalpha() and once and "Y" in axes and "X" in axes):
            raise LowlightError(f"The axes {axes!r} must have Y and X, and none of T, Z, C, Y, X, S twice.")
        if self.samples > 4:
            raise LowlightError(f"The axes {axes!r} give S (RGB or RGBA) {self.samples} values; use C for channels.")

    def length(self, letter: str) -> int:
        return self.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def size(self) -> tuple[int, int]:
        return self.length("Y"), self.length("X")

    @property
    def samples(self) -> int:
        return self.length("S")

    @property
    def colours(self) -> int:
        """Samples that are not alpha."""
        return 3 if self.samples >= 3 else 1

    @property
    def stack_axes(self) -> str:
        return "".join(letter for letter in self.axes if letter not in "YXS")

    @property
    def stack_shape(self) -> Index:
        return tuple(n for letter, n in zip(self.axes, self.shape, strict=True) if letter not in "YXS")

    @property
    def count(self) -> int:
        return math.prod(self.stack_shape)

    def channel(self, index: Index) -> int:
        return index[self.stack_axes.index("C")] if "C" in self.axes else 0

    def with_samples(self, samples: int) -> "Layout":
        return Layout(self.axes, tuple(samples if a == "S" else n for a, n in zip(self.axes, self.shape, strict=True)))

    def spread(self, most: int, channel: int | None = None) -> list[Index]:
        """Up to `most` planes, evenly spread over the stack or over one of its channels."""
        fixed = self.stack_axes.find("C") if channel is not None else -1
        shape = tuple(1 if i == fixed else n for i, n in enumerate(self.stack_shape))
        count = math.prod(shape)
        picks = np.linspace(0, count - 1, min(most, count)).round().astype(np.int64)
        places = (np.unravel_index(pick, shape) for pick in picks)
        return [tuple(channel or 0 if i == fixed else int(n) for i, n in enumerate(at)) for at in places]

    def to_planes(self, array: Any) -> Any:
        """A view of a numpy or dask array with shape (*stack, Y, X, S)."""
        array = array.transpose(self._order)
        return array if "S" in self.axes else array[..., None]

    def from_planes(self, planes: Any) -> Any:
        return (planes if "S" in self.axes else planes[..., 0]).transpose(np.argsort(self._order).tolist())

    def key(self, stack: Sequence[int | slice], box: Box) -> tuple[int | slice, ...]:
        """What picks `box` of some planes from the array."""
        position, within = iter(stack), {"Y": box[0], "X": box[1], "S": slice(None)}
        return tuple(within[letter] if letter in within else next(position) for letter in self.axes)

    def read(self, image: Any, index: Index, box: Box = EVERYTHING) -> np.ndarray:
        """Load part of one plane, and no more, as (Y, X, S)."""
        part = read_part(image, self.key(index, box))
        kept = [letter for letter in self.axes if letter in "YXS"]
        part = part.transpose([kept.index(letter) for letter in "YXS" if letter in kept])
        return part if "S" in kept else part[..., None]

    def reader(self, image: Any, index: Index) -> Callable[[Box], np.ndarray]:
        """Gives any part of one plane as (1, Y, X, S)."""
        return lambda box: self.read(image, index, box)[None]

    def read_planes(self, image: Any, stack: Sequence[slice], box: Box) -> np.ndarray:
        """Load part of several planes as (N, Y, X, S)."""
        part = self.to_planes(read_part(image, self.key(stack, box)))
        return part.reshape(-1, *part.shape[-3:])

    @property
    def _order(self) -> list[int]:
        stack = [i for i, letter in enumerate(self.axes) if letter not in "YXS"]
        return stack + [self.axes.index(letter) for letter in "YXS" if letter in self.axes]
