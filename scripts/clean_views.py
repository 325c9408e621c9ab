"""Cuts photos, micrographs and stacks into views that are clean enough to simulate noise on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from napari_lowlight import imread
from napari_lowlight.arrays.containers import unwrap
from napari_lowlight.restorers.denoise.neighbours import neighbour_axis
from napari_lowlight.training.datasets.sampling import mirrored_to, random_box
from napari_lowlight.training.simulation.specimens import RECORDED_PLANES

_PHOTO_SIDE, _MICROGRAPH_SIDE, _STACK_SIDE = 288, 240, 176
_SMALLEST_PHOTO, _SMALLEST_MICROGRAPH = 400, 100
_DARKEST_PHOTO, _FLATTEST_DETAIL = 40, 15  # a mean and a deviation, of 255
_FEWEST_LEVELS = 15  # between the background and the bright parts of a micrograph that is in counts
_MOST_NOISE = 0.02  # of that range
_HEADROOM = 1.3
_MOST_PLANES, _MOST_RUNS, _MOST_TILES, _TRIES = 5, 4, 3, 4


def photo_views(paths: Iterable[Path], rng: Generator) -> Iterator[np.ndarray]:
    """Each photo whole, and details of the larger ones. Reduction hides their own noise and JPEG blocks."""
    for path in paths:
        with Image.open(path) as file:
            file.draft("RGB", (900, 900))
            photo, lossless = file.convert("RGB"), file.format == "PNG"
        short = min(photo.size)
        if short < _SMALLEST_PHOTO or np.mean(photo.reduce(8)) < _DARKEST_PHOTO:
            continue
        details = {_PHOTO_SIDE: 0, 576: 1200} if lossless else {480: 900}  # sides, and the photos large enough for them
        for side in [short, *(side for side, least in details.items() if short >= least)]:
            left, top = (int(rng.integers(n - side + 1)) for n in photo.size)
            box = left, top, left + side, top + side
            view = np.array(photo.resize((_PHOTO_SIDE, _PHOTO_SIDE), Image.Resampling.LANCZOS, box))
            if side == short or view.std() > _FLATTEST_DETAIL:
                yield view


def micrograph_views(paths: Iterable[Path], rng: Generator) -> Iterator[np.ndarray]:
    """Single planes (Y, X) and, from deep stacks, runs of planes (Z, Y, X). They are linear, in [0, 1]."""
    for volume in (volume for path in paths for volume in _volumes(path)):
        if len(volume) < RECORDED_PLANES:
            for plane in volume[:_MOST_PLANES]:
                if (clean := _cleaned(plane[None])) is not None:
                    yield from (tile[0] for tile in _busy_tiles(clean, _MICROGRAPH_SIDE, rng))
        elif (clean := _cleaned(volume)) is not None:
            runs = min(_MOST_RUNS, len(clean) // RECORDED_PLANES)
            for first in np.linspace(0, len(clean) - RECORDED_PLANES, runs).astype(int):
                yield from _busy_tiles(clean[first : first + RECORDED_PLANES], _STACK_SIDE, rng)


def _volumes(path: Path) -> Iterator[np.ndarray]:
    """Each channel and colour that differs, as (Z or T, Y, X)."""
    image, layout = unwrap(imread(path, series=0))
    along, seen = neighbour_axis(layout, "auto"), set()
    others = [1 if letter == along else n for letter, n in zip(layout.stack_axes, layout.stack_shape, strict=True)]
    for index in list(np.ndindex(*others))[:_MOST_PLANES]:
        stack = [slice(None) if a == along else slice(n, n + 1) for a, n in zip(layout.stack_axes, index, strict=True)]
        planes = layout.read_planes(image, stack, (slice(None), slice(None)))
        for volume in np.moveaxis(planes[..., : layout.colours], -1, 0).astype(np.float32):
            if (content := hash(volume.tobytes())) not in seen:
                seen.add(content)
                yield volume


def _cleaned(volume: np.ndarray) -> np.ndarray | None:
    """Reduced and blurred until the noise is near 1% of the range, or None if too little would be left."""
    for factor in (1, 2, 3):
        height, width = (n // factor for n in volume.shape[1:])
        if min(height, width) < _SMALLEST_MICROGRAPH:
            return None
        small = volume[:, : height * factor, : width * factor].reshape(-1, height, factor, width, factor).mean((2, 4))
        smooth = ndimage.uniform_filter(small, (1, 3, 3))
        black, white = np.percentile(smooth, [0.5, 99.9])
        if not white - black > _FEWEST_LEVELS * (volume.max() > 2):
            return None
        # The median of this difference is four deviations of white noise. It is taken where shot noise is strongest.
        curvature = np.abs(np.diff(np.diff(small, 2, 1), 2, 2))[smooth[:, 1:-1, 1:-1] >= np.percentile(smooth, 85)]
        if (noise := np.median(curvature) / 4 / (white - black)) < _MOST_NOISE:
            blurred = ndimage.gaussian_filter(small, 0.45 + 20 * noise, axes=(1, 2))
            return ((blurred - black) / (_HEADROOM * (white - black))).clip(0, 1).astype(np.float32)
    return None


def _busy_tiles(volume: np.ndarray, side: int, rng: Generator) -> Iterator[np.ndarray]:
    """Much of a micrograph is background, so each tile is the one with the most edges among a few."""
    size = volume.shape[1], volume.shape[2]
    for _ in range(np.clip(round(size[0] * size[1] / side**2), 1, _MOST_TILES)):
        tiles = [mirrored_to(side, volume[:, *random_box(size, side, rng)]) for _ in range(_TRIES)]
        yield max(tiles, key=lambda tile: np.abs(np.diff(np.sqrt(tile[:, ::3, ::3]))).mean()).copy()
