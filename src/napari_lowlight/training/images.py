"""All the images of one run: found, fingerprinted, checked, and split for training and validation."""

import hashlib
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import LowlightError, listed
from ..io.pairing import pair_folders
from ..io.paths import user_path
from ..progress import Job
from .checks import refuse_copies, refuse_shared, refuse_unfilled_range
from .config import Config
from .frames import InRange, hold_out, photo_frames
from .recipe import Dataset, Recipe
from .sources import Source, sources
from .validation import Validation

Sides = tuple[list[Source], list[Source]]


class Images:
    def __init__(self, low: Any, normal: Any, photos: Any, validation: Any) -> None:
        self._given = low, normal
        self.lows, self._normals = sources(low, "low"), sources(normal, "normal")
        self._photos = [] if photos is None else sources(photos, "photo")
        self._held: Sides = [], []
        if validation is not None:
            if isinstance(validation, str) or not isinstance(validation, Sequence) or len(validation) != 2:
                raise LowlightError("validation must be two sets of images: (low, normal).")
            self._held = _paired(validation, sources(validation[0], "low"), sources(validation[1], "normal"))
        self._groups = self.lows, self._normals, self._photos, *self._held

    @property
    def files(self) -> list[Path]:
        return [source.content for source in chain(*self._groups) if isinstance(source.content, Path)]

    def pairs(self) -> Sides:
        return _paired(self._given, self.lows, self._normals)

    def fingerprint(self) -> Job[str]:
        """Tells this choice of images from any other, by their pixels."""
        for source in chain(*self._groups):
            yield from source.scan()
        digests = [[source.digest for source in group] for group in self._groups]
        return hashlib.sha256(repr(digests).encode()).hexdigest()

    def load(self, config: Config, recipe: type[Recipe]) -> Job[tuple[Dataset, Validation]]:
        photos = yield from _read_photos(self._photos, None)
        held = yield from _read_pairs(*self._held, recipe, config.in_range)
        references: list[tuple[Any, ...]]
        if recipe.paired:
            references = yield from _read_pairs(*self.pairs(), recipe, config.in_range)
        else:
            refuse_shared(self.lows, self._normals)
            references = yield from _read_photos(self._normals, config.in_range)
        range_is_guessed = not (recipe.restorer.keeps_intensities or config.in_range)
        for group in [photos, references, held] if range_is_guessed else [photos]:
            refuse_unfilled_range([frames[-1] for frames in group])
        references, held = (references, held) if held else hold_out(references, config.seed)
        if recipe.paired:
            return Dataset(references, photos), Validation.of(held, references)
        dark = yield from _read_photos(self.lows, config.in_range)
        return Dataset(dark, references + photos), Validation.of(held, references)


def _read_photos(photos: list[Source], in_range: InRange) -> Job[list[tuple[Any, ...]]]:
    found: list[tuple[Any, ...]] = []
    for source in photos:
        found += [(frame,) for frame in (yield from photo_frames(source, source.open()[1], in_range)) if frame]
    return _usable(found) if photos else []


def _read_pairs(
    lows: list[Source], normals: list[Source], recipe: type[Recipe], in_range: InRange
) -> Job[list[tuple[Any, ...]]]:
    found = []
    for low, normal in zip(lows, normals, strict=True):
        a, b = low.open()[1], normal.open()[1]
        b = a if a.shape == b.shape else b
        if (a.size, a.stack_shape) != (b.size, b.stack_shape):
            raise LowlightError(f"A pair differs in size: {low.name} is {a.shape} and {normal.name} is {b.shape}.")
        pairs = yield from recipe.read_pair(low, normal, (a, b), in_range)
        refuse_copies(pairs)
        found += pairs
    return _usable(found) if lows else []


def _usable(found: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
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
