"""All the images of one run: found, fingerprinted, checked, and split for training and validation."""

import hashlib
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import LowlightError
from ..io.pairing import pair_folders
from ..io.paths import user_path
from ..progress import Job
from .checks import refuse_copies, refuse_shared, refuse_unfilled_range
from .config import Config
from .data import Source, hold_out, load_frames, load_pairs, sources
from .recipe import Dataset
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

    def load(self, config: Config, linear: bool, paired: bool) -> Job[tuple[Dataset, Validation]]:
        photos = (yield from load_frames(self._photos)) if self._photos else []
        held = (yield from load_pairs(*self._held, linear, config.in_range)) if self._held[0] else []
        if paired:
            references = yield from load_pairs(*self.pairs(), linear, config.in_range)
        else:
            refuse_shared(self.lows, self._normals)
            references = yield from load_frames(self._normals, config.in_range)
        refuse_copies(references + held if paired else held)
        for group in [photos] if linear or config.in_range else [photos, references, held]:
            refuse_unfilled_range([frames[-1] for frames in group])
        references, held = (references, held) if held else hold_out(references, config.seed)
        if paired:
            return Dataset(references, photos, linear), Validation.of(held, references)
        dark = yield from load_frames(self.lows, config.in_range)
        return Dataset(dark, references + photos, linear), Validation.of(held, references)


def _paired(given: Sequence[Any], lows: list[Source], normals: list[Source]) -> Sides:
    """Two folders by name, and anything else by position."""
    if all(isinstance(side, str | os.PathLike) for side in given):
        partners = dict(pair_folders(user_path(given[0]), user_path(given[1])).complete())
        by_path = {source.content: source for source in normals}
        return lows, [by_path[partners[source.content]] for source in lows]
    if len(lows) != len(normals):
        raise LowlightError(f"There are {len(lows)} low images but {len(normals)} normal ones.")
    return lows, normals
