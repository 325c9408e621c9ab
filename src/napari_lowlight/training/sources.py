"""Training images, from folders or arrays, opened when they are needed."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from ..arrays.axes import Layout
from ..arrays.containers import unwrap
from ..arrays.pyramids import finest, is_pyramid
from ..arrays.values import valid_values
from ..errors import LowlightError
from ..io.acquisition import Acquisition
from ..io.files import open_images
from ..io.folders import find_images
from ..io.paths import user_path
from ..progress import Job, Progress

_CACHE_BYTES = 2**31
_OPEN_FILES = 32

_opened: LRUCache[Any, Any] = LRUCache(_CACHE_BYTES, lambda image: min(image.nbytes, _CACHE_BYTES // 4))


@lru_cache(maxsize=_OPEN_FILES)
def _open_file(path: Path) -> tuple[Acquisition, AbstractContextManager[bool]]:
    """Finding the series of a file takes the longer the more it has. They share its handle, and so a lock."""
    return open_images(path), threading.Lock()


@cached(_opened, lock=threading.Lock())
def _open(path: Path, series: int) -> Any:
    images, lock = _open_file(path)
    with lock:
        return images.read(series)


def forget_files() -> None:
    _opened.clear()
    _open_file.cache_clear()


@dataclass
class Source:
    """A file or an array, with the name that messages call it by. `scan` fills in the rest."""

    name: str
    content: Any
    series: int = 0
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
                yield self.reading()
        self.digest, self.dtype = digest.hexdigest(), image.dtype.name

    def reading(self) -> Progress:
        return Progress(0, 1, f"Reading {Path(self.name).name}")

    def image(self) -> Any:
        """The array or `Picture`."""
        return _open(self.content, self.series) if isinstance(self.content, Path) else self.content

    def open(self) -> tuple[Any, Layout]:
        return unwrap(self.image())


def sources(images: Any, role: str) -> list[Source]:
    """Folders, files, an array or a list of any of these."""
    if isinstance(images, str | os.PathLike):
        return [source for path in find_images(user_path(images)) for source in _series_of(path)]
    if not isinstance(images, Sequence) or is_pyramid(images):
        return [Source(f"the {role} image", finest(images))]
    if not images:
        raise LowlightError(f"There are no {role} images.")
    found = []
    for number, item in enumerate(images):
        listed = sources(item, role)
        found += listed if isinstance(item, str | os.PathLike) else [replace(listed[0], name=f"{role} image {number}")]
    return found


def _series_of(path: Path) -> list[Source]:
    count = len(_open_file(path)[0])
    return [Source(f"{path}, series {series}" if count > 1 else str(path), path, series) for series in range(count)]
