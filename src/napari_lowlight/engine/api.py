"""`enhance` and `decompose`."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays.containers import is_pyramid, rewrap, unwrap
from ..arrays.levels import SURVEYED_PIXELS
from ..arrays.picture import Picture
from ..progress import Job, Listener, drain
from .eager import render_array
from .plan import make_plan
from .retinex import Retinex
from .settings import ModelChoice, Settings
from .survey import Survey


def enhance(
    image: Any,
    model: ModelChoice = "auto",
    *,
    exposure: str | float = "auto",
    strength: float = 1.0,
    axes: str | None = None,
    in_range: tuple[float, float] | None = None,
    shared_gain: bool = True,
    tile_size: int | None = None,
    device: str = "auto",
    progress: Listener = None,
) -> Any:
    """Brighten and denoise an image or a stack.

    Parameters
    ----------
    image : array, or list of arrays
        Any integer or float array with two or more dimensions, or the levels of a pyramid.
    model : str, path or Model
        "auto" takes "photo" for RGB(A) and for single grey images that are 8-bit or floats in [0, 1].
        It takes "fluorescence" for everything else.
    exposure : "auto", "keep" or float
        A float in (0, 1) is the wanted mean brightness.
    strength : float
        Blends from the input (0) to the result (1).
    axes : str, optional
        Letters as in tifffile, such as "YXS" (S is RGB or RGBA) or "TZCYX". Guessed if not given.
    in_range : (float, float), optional
        The values of black and white.
    shared_gain : bool
        Give a stack one gain, so that it does not flicker and real fades remain.
    tile_size : int, optional
        Smaller tiles need less memory and give the same result.
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    progress : callable or bool, optional
        Called with each `Progress` event. True draws a bar.

    Returns
    -------
    array
        Of the input's shape; a dask array if the input is lazy. Photo models keep the dtype and scale.
        "fluorescence" gives float32 in the input's own units. NaN and alpha stay as they were.

    Examples
    --------
    >>> from skimage import data
    >>> dark = data.chelsea() // 8
    >>> bright = enhance(dark)
    >>> bright.shape, bright.dtype, bool(bright.mean() > 5 * dark.mean())
    ((300, 451, 3), dtype('uint8'), True)
    """
    settings = Settings(model, exposure, strength, axes, in_range, shared_gain, tile_size, device)
    return drain(run(image, settings), progress)[0]


def decompose(
    image: Any,
    model: ModelChoice = "auto",
    *,
    exposure: str | float = "auto",
    strength: float = 1.0,
    axes: str | None = None,
    in_range: tuple[float, float] | None = None,
    shared_gain: bool = True,
    tile_size: int | None = None,
    device: str = "auto",
    progress: Listener = None,
) -> Retinex:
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
    settings = Settings(model, exposure, strength, axes, in_range, shared_gain, tile_size, device)
    return Retinex(*drain(run(image, settings, parts=True), progress))


def survey_of(image: Any, settings: Settings) -> Survey:
    """Survey an image, or the finest level of a pyramid that is quick to read."""
    levels = list(image) if is_pyramid(image) else [image]
    axes = unwrap(levels[0], settings.axes)[1].axes
    for level in levels:
        array, layout = unwrap(level, axes)
        if layout.size[0] * layout.size[1] <= SURVEYED_PIXELS:
            break
    return Survey(array, replace(settings, axes=axes))


def run(image: Any, settings: Settings, parts: bool = False) -> Job[list[Any]]:
    """The job behind every interface. It returns the enhanced image alone, or the four Retinex layers."""
    if isinstance(image, Picture) and image.dtype.char in "BH" and not parts:
        image = replace(image, depth=image.dtype)
    survey = survey_of(image, settings)
    plan = make_plan(survey, settings, parts)
    if isinstance(survey.image, np.ndarray) and not is_pyramid(image):
        results: list[Any] = yield from render_array(plan, np.asarray(survey.image))
        return [rewrap(result, image) for result in results]

    from .lazy import lazy_looks, render_lazily  # dask takes a third of a second to import

    if not is_pyramid(image):
        return [rewrap(result, image) for result in render_lazily(plan, survey.image)]
    looks, rendered = lazy_looks(plan, survey.image), []
    for level in image:
        array, layout = unwrap(level, plan.layout.axes)
        same_planes = layout.stack_shape == plan.layout.stack_shape
        results = render_lazily(replace(plan, layout=layout), array, looks if same_planes else None)
        rendered.append([rewrap(result, level) for result in results])
    return [list(levels) for levels in zip(*rendered, strict=True)]
