"""Training images, from folders or arrays, as planes that are read only when a crop is wanted."""

import hashlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from ..arrays.axes import Box, Index, Layout
from ..arrays.containers import finest, unwrap
from ..arrays.levels import Levels
from ..arrays.values import valid_values
from ..engine.look import bounded, to_unit
from ..engine.survey import find_levels, look_at
from ..errors import LowlightError
from ..io.files import imread
from ..io.folders import find_images
from ..io.paths import user_path
from ..progress import Job, Progress

_CACHE_BYTES = 2**31
_MOST_HELD_OUT = 25
_LARGEST_SCORED_SIDE = 640

_opened: LRUCache[Any, Any] = LRUCache(_CACHE_BYTES, lambda image: min(image.nbytes, _CACHE_BYTES // 4))


@cached(_opened, lock=threading.Lock())
def _open(path: Path) -> Any:
    return imread(path)


def forget_files() -> None:
    _opened.clear()


@dataclass
class Source:
    """A file or an array, with the name that messages call it by. `scan` fills in the rest."""

    name: str
    content: Any
    digest: str = ""
    dtype: str = ""
    peak: float = 0.0

    def scan(self) -> Job[None]:
        image, layout = self.open()
        digest = hashlib.sha256(repr((layout.shape, image.dtype.str)).encode())
        for channel in range(layout.length("C")):
            for values in valid_values(image, layout, channel):
                digest.update(np.ascontiguousarray(values).data)
                self.peak = max(self.peak, float(values.max()))
                yield Progress(0, 1, f"Reading {Path(self.name).name}")
        self.digest, self.dtype = digest.hexdigest(), image.dtype.name

    def open(self) -> tuple[Any, Layout]:
        return unwrap(_open(self.content) if isinstance(self.content, Path) else self.content)


@dataclass(frozen=True)
class Frame:
    """The rows `top` to `top + size[0]` of one plane."""

    source: Source
    layout: Layout
    index: Index
    levels: Levels
    linear: bool
    size: tuple[int, int]
    thumbnail: np.ndarray
    top: int = 0

    def read(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """Pixels as (3, Y, X) with white at 1, and where they were NaN."""
        rows = slice(self.top + box[0].start, self.top + min(box[0].stop, self.size[0]))
        pixels = self.layout.read(self.source.open()[0], self.index, (rows, box[1]))
        unit, gaps = to_unit(pixels[None, ..., : self.layout.colours], self.levels)
        return bounded(unit, self.linear)[0].expand(3, -1, -1).numpy(), None if gaps is None else gaps[0].any(0).numpy()

    def centre(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The part that is scored."""
        rows, columns = (
            slice(at := max(n - _LARGEST_SCORED_SIDE, 0) // 2, at + _LARGEST_SCORED_SIDE) for n in self.size
        )
        return self.read((rows, columns))


def sources(images: Any, role: str) -> list[Source]:
    """Folders, files, an array or a list of any of these."""
    if isinstance(images, str | os.PathLike):
        return [Source(str(path), path) for path in find_images(user_path(images))]
    if not isinstance(images, Sequence) or hasattr(images, "shapes"):
        return [Source(f"the {role} image", finest(images))]
    if not images:
        raise LowlightError(f"There are no {role} images.")
    found = []
    for number, item in enumerate(images):
        listed = sources(item, role)
        found += listed if isinstance(item, str | os.PathLike) else [replace(listed[0], name=f"{role} image {number}")]
    return found


def _frames(source: Source, linear: bool, in_range: Any, axes: str | None = None) -> Job[list[Frame | None]]:
    """The planes of a source, with None for those that are constant or all NaN."""
    image, layout = source.open()
    layout = Layout(axes, layout.shape) if axes else layout
    if in_range is not None and image.dtype.itemsize == 1 and in_range[1] > 255:
        in_range = None  # it describes the deeper images of a mixed set
    levels = find_levels(image, layout, linear, in_range)
    frames: list[Frame | None] = []
    for index in np.ndindex(layout.stack_shape):
        own = levels[layout.channel(index)]
        look = look_at(lambda box, at=index: layout.read(image, at, box)[None], layout, own, linear)  # type: ignore[misc]
        frame = Frame(source, layout, index, own, linear, layout.size, look.thumbnail[0].numpy())
        frames.append(None if look.constant else frame)
        yield Progress(0, 1, f"Reading {Path(source.name).name}")
    return frames


def load_frames(listed: list[Source], in_range: Any = None) -> Job[list[tuple[Frame, ...]]]:
    found = []
    for source in listed:
        found += [(frame,) for frame in (yield from _frames(source, False, in_range)) if frame]
    return _usable(found)


def load_pairs(lows: list[Source], normals: list[Source], linear: bool, in_range: Any) -> Job[list[tuple[Frame, ...]]]:
    found = []
    for low, normal in zip(lows, normals, strict=True):
        a, b = low.open()[1], normal.open()[1]
        if (a.size, a.stack_shape) != (b.size, b.stack_shape):
            raise LowlightError(f"A pair differs in size: {low.name} is {a.shape} and {normal.name} is {b.shape}.")
        dark = yield from _frames(low, linear, in_range)
        bright = yield from _frames(normal, linear, in_range, a.axes if a.shape == b.shape else None)
        found += [(x, _in_units_of(y, x) if linear else y) for x, y in zip(dark, bright, strict=True) if x and y]
    return _usable(found)


def _usable(found: list[Any]) -> list[Any]:
    if not found:
        raise LowlightError("There is nothing to learn from: every image is constant or NaN.")
    return found


def _in_units_of(clean: Frame, noisy: Frame) -> Frame:
    """A clean measurement has its own scale and offset, while a linear model keeps the noisy one's."""
    x, y = clean.thumbnail.ravel(), noisy.thumbnail.ravel()
    scale = max(float(np.cov(x, y)[0, 1] / (x.var() + 1e-12)), 1e-3)
    offset = float(y.mean() - scale * x.mean())
    black = clean.levels.black - offset / scale * clean.levels.span
    levels = Levels(black, black + clean.levels.span / scale)
    return replace(clean, levels=levels, thumbnail=(clean.thumbnail * scale + offset).clip(0))


def hold_out(items: list[Any], seed: int) -> tuple[list[Any], list[Any]]:
    """Split off a tenth for validation: whole files if there are several, else planes, else a strip."""
    if len(items) == 1:
        height, width = items[0][0].size
        cut = max(1, height * 3 // 4)
        strip = tuple(replace(frame, top=cut % height, size=(max(height - cut, 1), width)) for frame in items[0])
        return [tuple(replace(frame, size=(cut, width)) for frame in items[0])], [strip]
    owners = [item[0].source.name for item in items]
    groups: list[Any] = owners if len(set(owners)) > 1 else list(range(len(items)))
    unique = list(dict.fromkeys(groups))
    count = int(np.clip(len(unique) // 10, 1, _MOST_HELD_OUT))
    held = {unique[i] for i in np.random.default_rng(seed).permutation(len(unique))[:count]}
    validation = [item for item, group in zip(items, groups, strict=True) if group in held]
    training = [item for item, group in zip(items, groups, strict=True) if group not in held]
    return training, validation[:: -(-len(validation) // _MOST_HELD_OUT)]
