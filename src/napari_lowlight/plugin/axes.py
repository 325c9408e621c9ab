"""What a layer's axes are: as the user told a panel, or as its labels, units and shape suggest."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari.layers import Image

from ..arrays.axes import guess_axes
from ..arrays.units import LENGTHS, TIMES, symbol_of

TOLD_AXES = "lowlight_axes"  # in a layer's metadata, so that every panel and the writer agree


def axes_of(layer: Image) -> str:
    data = layer.data[0] if layer.multiscale else layer.data
    return layer_axes(
        data, {name: getattr(layer, name) for name in ("axis_labels", "scale", "units", "rgb", "metadata")}
    )


def layer_axes(data: Any, attributes: Mapping[str, Any]) -> str:
    """`attributes` are as a writer gets them. What was told holds until the layer gains or loses a dimension."""
    if len(told := attributes.get("metadata", {}).get(TOLD_AXES, "")) == len(data.shape):
        return told
    labels, rgb = attributes.get("axis_labels", ()), bool(attributes.get("rgb"))
    names = [*labels, "s"] if rgb else list(labels)
    is_unlabelled = all(str(label).removeprefix("axis ").lstrip("-").isdigit() for label in labels)
    if is_unlabelled and hasattr(data, "dims"):
        names, is_unlabelled = list(data.dims), False
    steps = list(enumerate(zip(attributes.get("scale", ()), attributes.get("units", ()), strict=False)))
    times = [at for at, (_, unit) in steps if symbol_of(str(unit)) in TIMES]
    # One unit for a whole layer also lands on its channels, which then have no spacing.
    depths = [at for at, (size, unit) in steps[:-2] if symbol_of(str(unit)) in LENGTHS and size != 1]
    if len(names) == len(data.shape) > 2:
        if len(times) == 1:
            names[times[0]] = "t"
        if depths and is_unlabelled:
            names[depths[-1]] = "z"
    return guess_axes(data.shape, names, rgb)


def calibration(axes: str, sizes: Sequence[float], units: Sequence[object]) -> tuple[dict[str, float], dict[str, str]]:
    """A layer's scale and units, by axis letter as a `Picture` has them."""
    named = {axis: symbol for axis, unit in zip(axes, units, strict=False) if (symbol := symbol_of(str(unit)))}
    return {a: float(size) for a, size in zip(axes, sizes, strict=False) if size != 1 or a in named}, named
