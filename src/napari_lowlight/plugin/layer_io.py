"""napari's reader and writer, on `imread` and `imwrite`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..arrays.axes import Layout, guess_axes
from ..arrays.containers import transposed
from ..arrays.history import extended
from ..arrays.picture import Picture
from ..arrays.units import PRINT_UNITS, UNITS, symbol_of
from ..errors import LowlightError
from ..io.files import READABLE, imwrite, open_images
from ..io.paths import user_path

LayerData = tuple[Any, dict[str, Any], str]
FILE_KEY = "lowlight_file"  # in a layer's metadata: what napari has no place for
_CARRIED = ("icc_profile", "exif", "xmp", "ome", "video", "origin", "channels", "name", "history", "native")
_MOST_LAYERS = 16


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_layers if isinstance(path, str) and Path(path).suffix.lower() in READABLE else None


def read_layers(path: str) -> list[LayerData]:
    """A layer for each series, of which the first is visible."""
    images, stem = open_images(user_path(path)), Path(path).stem
    remarks = list(images.remarks)
    if len(images) > _MOST_LAYERS:
        remarks.append(f"only {_MOST_LAYERS} of its {len(images)} series are opened; imread(path, series=...) has any")
    for remark in remarks:
        warnings.warn(f"{path}: {remark}.", stacklevel=2)
    names = [f"{stem} {name or number}" for number, name in enumerate(images.names)] if len(images) > 1 else [stem]
    return [_as_layer(images.read(number), name, not number) for number, name in enumerate(names[:_MOST_LAYERS])]


def with_history(carried: dict[str, Any], record: str) -> dict[str, Any]:
    """What a source's layer carries, for its result."""
    return carried | {"history": extended(carried.get("history", ""), record)}


def _as_layer(picture: Picture, name: str, visible: bool) -> LayerData:
    rgb = "S" in picture.axes and Layout.of(picture).colours == 3
    last = "YXS" if rgb else "YX"  # napari displays the last two axes
    order = sorted(range(len(picture.axes)), key=lambda at: last.find(picture.axes[at]))
    levels = [transposed(level, order) for level in (picture.data, *picture.pyramid)]
    shown = "".join(picture.axes[at] for at in order)[: -1 if rgb else None]
    physical = [axis for axis in picture.scale if picture.units.get(axis) not in PRINT_UNITS]
    units = [picture.units.get(axis, "") if axis in physical else "" for axis in shown]
    options = {
        "name": name,
        "visible": visible,
        "rgb": rgb,
        "axis_labels": tuple(shown.lower()),
        "scale": [picture.scale[axis] if axis in physical else 1 for axis in shown],
        "translate": [picture.translation.get(axis, 0) for axis in shown],
        "units": [UNITS[unit].name if unit in UNITS else "pixel" for unit in units],
        "metadata": {FILE_KEY: {field: getattr(picture, field) for field in _CARRIED}},
    }
    if rgb and picture.dtype.char == "H":
        options["contrast_limits"] = (0, 65535)
    return levels if picture.pyramid else levels[0], options, "image"


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    try:
        if len(layers) > 1:
            raise LowlightError("Low Light saves one image layer at a time.")
        imwrite(path, _as_picture(*layers[0][:2]))
    except LowlightError as error:
        raise OSError(str(error)) from error  # napari takes a ValueError for "no writer", and hides its message
    return [str(user_path(path))]


def _as_picture(data: Any, attributes: dict[str, Any]) -> Picture:
    data, rgb = data[0] if attributes.get("multiscale") else data, bool(attributes.get("rgb"))
    axes = layer_axes(data, attributes.get("axis_labels", ()), rgb)
    scale, units = calibration(axes, attributes.get("scale", ()), attributes.get("units", ()))
    translation = {axis: float(at) for axis, at in zip(axes, attributes.get("translate", ()), strict=False) if at}
    picture = Picture(data, Layout.of(data, axes).axes, scale, units, translation=translation)
    return replace(picture, **attributes.get("metadata", {}).get(FILE_KEY, {}))


def calibration(axes: str, sizes: Any, units: Any) -> tuple[dict[str, float], dict[str, str]]:
    """A layer's scale and units, by axis letter as a `Picture` has them."""
    named = {axis: symbol for axis, unit in zip(axes, units, strict=False) if (symbol := symbol_of(str(unit)))}
    return {a: float(size) for a, size in zip(axes, sizes, strict=False) if size != 1 or a in named}, named


def layer_axes(data: Any, labels: Any, rgb: bool) -> str:
    """Guess a layer's axes from its own labels or its array's."""
    named = [*labels, "s"] if rgb else list(labels)
    unlabelled = all(str(label).removeprefix("axis ").lstrip("-").isdigit() for label in labels)
    return guess_axes(data.shape, getattr(data, "dims", named) if unlabelled else named, rgb)
