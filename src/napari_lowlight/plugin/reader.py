"""napari's reader, on `imread`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np

from ..arrays.axes import Layout
from ..arrays.containers import as_dask, transposed
from ..arrays.picture import Channel, Picture
from ..arrays.units import PRINT_UNITS, UNITS
from ..io.acquisition import Acquisition
from ..io.files import READABLE, open_images
from ..io.paths import user_path
from .colormaps import colormap_of
from .provenance import FILE_KEY, Provenance

LayerData = tuple[Any, dict[str, Any], str]
_CARRIED = ("icc_profile", "exif", "xmp", "ome", "video", "origin", "channels", "name", "history", "native")
_MOST_CHANNEL_LAYERS = 64  # a spectrum stays one layer, with a slider
_MOST_VISIBLE = 7


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read_layers if isinstance(path, str) and Path(path).suffix.lower() in READABLE else None


def read_layers(path: str) -> list[LayerData]:
    """The first series. A list of the others opens beside it, since a dialog would stop a script."""
    file = user_path(path)
    images = open_images(file)
    layers, remarks = series_layers(file, images, 0), list(images.remarks)
    if len(images) > 1 and (viewer := napari.current_viewer()):
        from .series import offer_series  # a reader must work without Qt

        offer_series(viewer, file, images, lambda number: series_layers(file, images, number))
    elif len(images) > 1:
        remarks.append(f"only the first of its {len(images)} series is opened; imread(path, series=...) has any")
    for remark in remarks:
        warnings.warn(f"{path}: {remark}.", stacklevel=2)
    return layers


def series_layers(path: Path, images: Acquisition, series: int) -> list[LayerData]:
    """A layer for each channel."""
    picture, title = images.read(series), path.stem
    prefix = f"{images.names[series] or f'series {series}'} " if len(images) > 1 else ""
    count, channels = Layout.of(picture).length("C"), picture.own_channels
    fields = {name: getattr(picture, name) for name in _CARRIED}
    whole = Provenance(fields, path, series, picture.axes)
    if not 1 < count <= _MOST_CHANNEL_LAYERS:
        channel, name = channels[0] if len(channels) == 1 else Channel(), f"{title} {prefix}".strip()
        provenance = replace(whole, layer_name=name, channel_name=channel.name)
        return [_as_layer(picture, provenance, channel)]
    layers = []
    for number, channel in enumerate(channels or [Channel()] * count):
        name = prefix + (channel.name or f"{title} channel {number}")
        provenance = replace(whole, channel=number, channels=count, layer_name=name, channel_name=channel.name)
        layers.append(_as_layer(picture, provenance, channel))
    return layers


def _as_layer(picture: Picture, provenance: Provenance, channel: Channel) -> LayerData:
    axes, levels, number = picture.axes, [picture.data, *picture.pyramid], provenance.channel
    if number is not None:
        key: Any = (*[slice(None)] * axes.index("C"), number)
        levels = [(level if isinstance(level, np.ndarray) else as_dask(level))[key] for level in levels]
        axes = axes.replace("C", "")
    rgb = "S" in axes and Layout.of(picture).colours == 3
    last = "YXS" if rgb else "YX"  # napari displays the last two axes
    order = sorted(range(len(axes)), key=lambda at: last.find(axes[at]))
    levels = [transposed(level, order) for level in levels]
    shown = "".join(axes[at] for at in order)[: -1 if rgb else None]
    physical = [axis for axis in picture.scale if picture.units.get(axis) not in PRINT_UNITS]
    units = [picture.units.get(axis, "") if axis in physical else "" for axis in shown]
    options = {
        "name": provenance.layer_name,
        "rgb": rgb,
        "axis_labels": tuple(shown.lower()),
        "scale": [picture.scale[axis] if axis in physical else 1 for axis in shown],
        "translate": [picture.translation.get(axis, 0) for axis in shown],
        "units": [UNITS[unit].name if unit in UNITS else "pixel" for unit in units],
        "metadata": {FILE_KEY: provenance},
    }
    if number is not None:
        options |= {"blending": "additive", "visible": number < _MOST_VISIBLE}
    if not rgb:
        options["colormap"] = colormap_of(channel, number or 0, provenance.channels)
    if channel.limits and channel.limits[0] < channel.limits[1]:
        options["contrast_limits"] = channel.limits
    elif rgb and picture.dtype.char == "H":
        options["contrast_limits"] = (0, 65535)
    return levels if picture.pyramid else levels[0], options, "image"
