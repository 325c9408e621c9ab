"""All the images of one run: found, fingerprinted, checked, and split for training and validation."""

import hashlib
import os
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from ..arrays.axes import Layout
from ..errors import LowlightError, listed
from ..io.pairing import pair_folders
from ..io.paths import user_path
from ..progress import Job
from .checks import refuse_copies, refuse_shared, refuse_unfilled_range
from .config import Config
from .frames import AnyFrame, InRange, SceneFrame, hold_out, photo_frames, photo_pairs
from .sources import Source, sources

Found = TypeVar("Found")
Sides = tuple[list[Source], list[Source]]
PairReader = Callable[[Source, Source, tuple[Layout, Layout], InRange], Job[list[tuple[AnyFrame, ...]]]]


class Images:
    def __init__(self, low: Any, normal: Any, photos: Any, validation: Any) -> None:
        self._given = low, normal
        self.lows = sources(low, "noisy" if normal is None else "low")
        self.normals = [] if normal is None else sources(normal, "normal")
        self._photos = [] if photos is None else sources(photos, "photo")
        self._held: Sides = [], []
        if validation is not None:
            if isinstance(validation, str) or not isinstance(validation, Sequence) or len(validation) != 2:
                raise LowlightError("validation must be two sets of images: (low, normal).")
            self._held = _paired(validation, sources(validation[0], "low"), sources(validation[1], "normal"))
        self._groups = self.lows, self.normals, self._photos, *self._held

    @property
    def files(self) -> list[Path]:
        return [source.content for source in chain(*self._groups) if isinstance(source.content, Path)]

    def pairs(self) -> Sides:
        self._require_normals()
        return _paired(self._given, self.lows, self.normals)

    def fingerprint(self) -> Job[str]:
        """Tells this choice of images from any other, by their pixels."""
        for source in chain(*self._groups):
            yield from source.scan()
        digests = [[source.digest for source in group] for group in self._groups]
        return hashlib.sha256(repr(digests).encode()).hexdigest()

    def read_photos(self) -> Job[list[SceneFrame]]:
        photos = yield from _read_photos(self._photos, None)
        refuse_unfilled_range(photos)
        return photos

    def read_pairs(
        self, read: PairReader[AnyFrame], config: Config, linear: bool
    ) -> Job[tuple[list[tuple[AnyFrame, ...]], list[tuple[AnyFrame, ...]]]]:
        """The pairs to train on, and those that are held out."""
        held = yield from _read_pairs(*self._held, read, config.in_range)
        pairs = yield from _read_pairs(*self.pairs(), read, config.in_range)
        return _split(pairs, held, config, linear)

    def read_unpaired(
        self, config: Config
    ) -> Job[tuple[list[SceneFrame], list[tuple[SceneFrame, ...]], list[tuple[SceneFrame, ...]]]]:
        """The dark images, the well-lit ones, and what is held out: the given pairs, or else well-lit images."""
        held = yield from _read_pairs(*self._held, photo_pairs, config.in_range)
        self._require_normals()
        refuse_shared(self.lows, self.normals)
        lit = yield from _read_photos(self.normals, config.in_range)
        normal, held = _split([(frame,) for frame in lit], held, config, linear=False)
        return (yield from _read_photos(self.lows, config.in_range)), normal, held

    def _require_normals(self) -> None:
        if not self.normals:
            raise LowlightError("This recipe needs a second set of images: well-lit or clean ones.")


def _split(
    items: list[tuple[AnyFrame, ...]], held: list[tuple[AnyFrame, ...]], config: Config, linear: bool
) -> tuple[list[tuple[AnyFrame, ...]], list[tuple[AnyFrame, ...]]]:
    if not (linear or config.in_range):  # so the range was guessed
        for group in (items, held):
            refuse_unfilled_range([frames[-1] for frames in group])
    return (items, held) if held else hold_out(items, config.seed)


def _read_photos(photos: list[Source], in_range: InRange) -> Job[list[SceneFrame]]:
    found: list[SceneFrame] = []
    for source in photos:
        found += [frame for frame in (yield from photo_frames(source, source.open()[1], in_range)) if frame]
    return _usable(found) if photos else []


def _read_pairs(
    lows: list[Source], normals: list[Source], read: PairReader[AnyFrame], in_range: InRange
) -> Job[list[tuple[AnyFrame, ...]]]:
    found = []
    for low, normal in zip(lows, normals, strict=True):
        a, b = low.open()[1], normal.open()[1]
        b = a if a.shape == b.shape else b
        if (a.size, a.stack_shape) != (b.size, b.stack_shape):
            raise LowlightError(f"A pair differs in size: {low.name} is {a.shape} and {normal.name} is {b.shape}.")
        pairs = yield from read(low, normal, (a, b), in_range)
        refuse_copies(pairs)
        found += pairs
    return _usable(found) if lows else []


def _usable(found: list[Found]) -> list[Found]:
    if not found:
        raise LowlightError("There is nothing to learn from: every image is constant or NaN, or unlike its reference.")
    return found


def _paired(given: Sequence[Any], lows: list[Source], normals: list[Source]) -> Sides:
    """Two folders by name, and anything else by position."""
    if all(isinstance(side, str | os.PathLike) for side in given):
        partners = dict(pair_folders(user_path(given[0]), user_path(given[1])).complete())
        by_path = {(source.content, source.series): source for source in normals}
        if unmatched := [low.name for low in lows if (partners[low.content], low.series) not in by_path]:
            raise LowlightError(f"There is no reference for {listed(unmatched)}.")
        return lows, [by_path[partners[low.content], low.series] for low in lows]
    if len(lows) != len(normals):
        raise LowlightError(f"There are {len(lows)} low images but {len(normals)} normal ones.")
    return lows, normals
