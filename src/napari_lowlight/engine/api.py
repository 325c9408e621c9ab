"""`enhance` and `decompose`."""

import math
import mmap
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import psutil

from ..arrays.axes import as_image
from ..arrays.containers import rewrap, unwrap
from ..arrays.history import extended
from ..arrays.picture import Picture
from ..arrays.pyramids import Pyramid, as_pyramid
from ..errors import LowlightError
from ..models.store import ModelChoice
from ..options import Options, with_options
from ..progress import Job, Listener, drain
from ..restorers.retinex import Retinex
from .eager import render_array
from .plan import RenderPlan, make_plan, surveyed_level

_MAPPED_SHARE = 1 / 4  # of the computer's memory; a larger result of a memory map is lazy


@with_options
def enhance(image: Any, model: ModelChoice = "auto", *, progress: Listener = None, **options: Any) -> Any:
    """Brighten and denoise a photo, or denoise a measurement.

    Parameters
    ----------
    image : array, or list of arrays
        Any integer or float array with two or more dimensions, or the levels of a pyramid.
    {options}
    progress : callable or bool, optional
        Called with each `Progress` event. True draws a bar.

    Returns
    -------
    array
        Of the input's shape; a dask array if the input is lazy. Photo models keep the dtype and scale.
        "fluorescence" gives float32 in the input's own units. NaN, masks and alpha stay as they were.

    Examples
    --------
    >>> from skimage import data
    >>> dark = data.chelsea() // 8
    >>> bright = enhance(dark)
    >>> bright.shape, bright.dtype, bool(bright.mean() > 5 * dark.mean())
    ((300, 451, 3), dtype('uint8'), True)
    """
    return _run(image, Options(model=model, **options), progress, layers=False)[0]


@with_options
def decompose(image: Any, model: ModelChoice = "auto", *, progress: Listener = None, **options: Any) -> Retinex:
    """Split an image into reflectance, illumination, relit illumination and noise.

    It takes the parameters of `enhance`, and returns a `Retinex` of float32 arrays.

    Examples
    --------
    >>> from skimage import data
    >>> dark = data.chelsea() // 8
    >>> parts = decompose(dark)
    >>> np.allclose(parts.reflectance * parts.illumination + parts.noise, dark, atol=1e-3)
    True
    """
    return Retinex(*_run(image, Options(model=model, **options), progress, layers=True))


def _run(image: Any, options: Options, progress: Listener, layers: bool) -> list[Any]:
    image = as_pyramid(image, options.axes) or as_image(image)
    plan = make_plan(image, options, layers)
    if plan.choice and plan.choice.in_doubt and plan.restorer.dtype == np.uint8:
        message = 'This grey image is taken for a measurement, and only denoised. To brighten it, pass model="photo".'
        warnings.warn(message, stacklevel=3)
    return drain(render(plan, image), progress)


def render(plan: RenderPlan, image: Any) -> Job[list[Any]]:
    """The job behind every interface. It returns the result alone, or the four Retinex layers."""
    if isinstance(image, Pyramid):
        return _render_pyramid(plan, image)
    if isinstance(image, Picture):
        image = with_result_metadata(plan, image)
    array = unwrap(image)[0]
    if _fits_in_memory(plan, array):
        results: list[Any] = yield from render_array(plan, array if np.ma.isMaskedArray(array) else np.asarray(array))
    else:
        from .lazy import render_lazily  # dask takes a third of a second to import

        results = render_lazily(plan, array)
    return [rewrap(result, image) for result in results]


def with_result_metadata(plan: RenderPlan, picture: Picture) -> Picture:
    """The same pixels, with what is to be said of their result."""
    picture = replace(picture, history=extended(picture.history, plan.record()))
    if plan.layers or not plan.restorer.keeps_intensities:
        picture = replace(picture, channels=tuple(replace(channel, limits=None) for channel in picture.channels))
    if plan.layers:
        return replace(picture, depth=None)
    return picture if picture.depth else replace(picture, depth=picture.dtype.newbyteorder("="))


def _render_pyramid(plan: RenderPlan, levels: Pyramid) -> list[Any]:
    from .lazy import Level, render_lazily

    surveyed = Level(unwrap(surveyed_level(levels, plan.layout.axes)[0])[0], plan.layout)
    rendered = []
    for level in levels:
        array, layout = unwrap(level, plan.layout.axes)
        same_planes = layout.stack_shape == plan.layout.stack_shape
        results = render_lazily(replace(plan, layout=layout), array, surveyed if same_planes else None)
        rendered.append([rewrap(result, level) for result in results])
    return [Pyramid(layer) for layer in zip(*rendered, strict=True)]


def _fits_in_memory(plan: RenderPlan, array: Any) -> bool:
    """Whether the array is in memory or mapped into it, and has room for its result."""
    if not isinstance(array, np.ndarray):
        return False
    needed = sum(math.prod(layout.shape) * dtype.itemsize for layout, dtype in plan.outputs)
    if needed < 2**28:  # not worth asking the system
        return True
    memory = psutil.virtual_memory().total
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        return needed <= _MAPPED_SHARE * memory
    if needed > memory:
        raise LowlightError(f"The result needs {needed / 2**30:.0f} GiB of memory; pass a dask or zarr array instead.")
    return True
