"""napari's reader and writer, on `imread` and `imwrite`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..arrays.axes import Layout, guess_axes
from ..arrays.picture import Picture
from ..errors import LowlightError
from ..io.files import READABLE, imread, write_picture
from ..io.paths import user_path

FILE_KEY = "lowlight_file"  # in a layer's metadata: what napari has no place for
_KNOWN_UNITS = ("nm", "µm", "mm", "ms", "s", "min", "h")  # a photo's dots per inch are no physical size


def get_reader(path: str | list[str]) -> Callable[[str], list[tuple[Any, dict[str, Any], str]]] | None:
    return read_layers if isinstance(path, str) and Path(path).suffix.lower() in READABLE else None


def read_layers(path: str) -> list[tuple[Any, dict[str, Any], str]]:
    picture = imread(path)
    rgb = picture.axes.endswith("S") and picture.shape[-1] in (3, 4)
    shown = picture.axes[:-1] if rgb else picture.axes
    levels = [picture.data, *picture.pyramid]
    if not rgb and shown.endswith(("S", "C")):  # napari displays the last two axes
        levels = [_last_axis_first(level) for level in levels]
        shown = shown[-1] + shown[:-1]
    physical = [axis for axis in picture.scale if picture.units.get(axis) not in ("inch", "cm")]
    options = {
        "name": Path(path).stem,
        "rgb": rgb,
        "axis_labels": tuple(shown.lower()),
        "scale": [picture.scale[axis] if axis in physical else 1 for axis in shown],
        "units": [unit if (unit := picture.units.get(axis)) in _KNOWN_UNITS else "pixel" for axis in shown],
        "metadata": {
            FILE_KEY: {name: getattr(picture, name) for name in ("icc_profile", "exif", "ome", "video", "origin")}
        },
    }
    if rgb and picture.dtype.char == "H":
        options["contrast_limits"] = (0, 65535)
    return [(levels if picture.pyramid else levels[0], options, "image")]


def _last_axis_first(array: Any) -> Any:
    if not hasattr(array, "transpose"):
        import dask.array as da

        array = da.from_zarr(array)
    return array.transpose(-1, *range(array.ndim - 1))


def write_layers(path: str, layers: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    try:
        if len(layers) > 1:
            raise LowlightError("Low Light saves one image layer at a time.")
        write_picture(user_path(path), _as_picture(*layers[0][:2]))
    except LowlightError as error:
        raise OSError(str(error)) from error  # napari takes a ValueError for "no writer", and hides its message
    return [str(user_path(path))]


def _as_picture(data: Any, attributes: dict[str, Any]) -> Picture:
    data, rgb = data[0] if attributes.get("multiscale") else data, bool(attributes.get("rgb"))
    axes = layer_axes(data, attributes.get("axis_labels", ()), rgb)
    scale, units = calibration(axes, attributes.get("scale", ()), attributes.get("units", ()))
    picture = Picture(data, Layout.of(data, axes).axes, scale, units)
    return replace(picture, **attributes.get("metadata", {}).get(FILE_KEY, {}))


def calibration(axes: str, sizes: Any, units: Any) -> tuple[dict[str, float], dict[str, str]]:
    """A layer's scale and units, by axis letter as a `Picture` has them."""
    names = (f"{unit:~}" if hasattr(unit, "dimensionality") else str(unit) for unit in units)
    named = {a: name.replace("μ", "µ") for a, name in zip(axes, names, strict=False) if name not in ("px", "pixel")}
    return {a: float(size) for a, size in zip(axes, sizes, strict=False) if size != 1 or a in named}, named


def layer_axes(data: Any, labels: Any, rgb: bool) -> str:
    """Guess a layer's axes from its own labels or its array's."""
    named = [*labels, "s"] if rgb else list(labels)
    unlabelled = all(str(label).removeprefix("axis ").lstrip("-").isdigit() for label in labels)
    return guess_axes(data.shape, getattr(data, "dims", named) if unlabelled else named, rgb)
