"""napari's writer, on `imwrite`. Several layers become the channels of one file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays.axes import Layout
from ..arrays.containers import as_dask, transposed, unwrap
from ..arrays.picture import Channel, Picture
from ..arrays.units import TIMES, converted
from ..errors import LowlightError
from ..io.files import files_of, imwrite
from ..io.paths import user_path
from .axes import calibration, layer_axes
from .colormaps import channel_showing
from .provenance import FILE_KEY, TEMPORARY, Provenance
from .reader import LayerData


class _Part(NamedTuple):
    name: str
    picture: Picture
    provenance: Provenance
    channels: tuple[Channel, ...]
    turned: np.ndarray  # rotation, shear and affine, which no format here holds


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    try:
        target = user_path(path)
        imwrite(target, picture_of(layers, target))
    except LowlightError as error:
        raise OSError(str(error)) from error  # napari takes a ValueError for "no writer", and hides its message
    return [str(target)]


def picture_of(layers: Sequence[LayerData], target: Path) -> Picture:
    """It reads no lazy pixels, and raises if the layers do not make one image or come from `target`."""
    if any(kind != "image" for *_, kind in layers):
        raise LowlightError("Low Light saves only image layers.")
    lasting = [layer for layer in layers if TEMPORARY not in layer[1].get("metadata", {})]
    parts = [_part(data, attributes) for data, attributes, _ in lasting or layers]
    for source in {part.provenance.path for part in parts if part.provenance.path}:
        if target.exists() and any(file.exists() and target.samefile(file) for file in (source, *files_of(source))):
            raise LowlightError(
                f"These layers come from {target.name}, which is never overwritten; choose another name."
            )
    return _alone(parts[0]) if len(parts) == 1 else _joined(parts)


def _part(data: Any, attributes: dict[str, Any]) -> _Part:
    levels = list(data) if attributes.get("multiscale") else [data]
    metadata, units, name = attributes.get("metadata", {}), attributes.get("units", ()), attributes.get("name", "")
    axes = layer_axes(levels[0], attributes)
    array, layout = unwrap(levels[0], axes)
    scale, named = calibration(layout.axes, attributes.get("scale", ()), units)
    if named.get("Z") in TIMES:
        raise LowlightError(f"The axes of {name} call its time Z; correct them in the Enhance panel.")
    translation = {axis: float(at) for axis, at in zip(axes, attributes.get("translate", ()), strict=False) if at}
    provenance = metadata.get(FILE_KEY) or Provenance()
    shapes = tuple(tuple(level.shape) for level in levels)
    picture = Picture(
        array, layout.axes, scale, named, translation=translation, source_levels=shapes, **provenance.fields
    )
    shown = channel_showing(attributes["colormap"]) if "colormap" in attributes and layout.colours == 1 else Channel()
    black, white = attributes.get("contrast_limits") or (0, 0)
    shown = replace(
        shown, name=provenance.name_for(name), limits=(float(black), float(white)) if black < white else None
    )
    channels = (shown,) if (count := layout.length("C")) == 1 else picture.own_channels or (Channel(),) * count
    turned = np.concatenate([np.ravel(attributes.get(key, ())) for key in ("rotate", "shear", "affine")])
    return _Part(name, picture, provenance, channels, turned)


def _alone(part: _Part) -> Picture:
    if part.provenance.channel is not None:  # the file's own description is of all its channels
        return replace(part.picture, channels=part.channels, native={})
    return replace(part.picture, channels=part.channels) if part.picture.own_channels else part.picture


def _joined(parts: list[_Part]) -> Picture:
    for part in parts[1:]:
        _check_alike(parts[0], part)
    origin = parts[0].provenance
    of_one_image = len({(part.provenance.path, part.provenance.series) for part in parts}) == 1
    numbers = [-1 if part.provenance.channel is None else part.provenance.channel for part in parts]
    is_whole = of_one_image and sorted(numbers) == list(range(origin.channels))
    if is_whole:
        parts = sorted(parts, key=lambda part: part.provenance.channel or 0)
    first = parts[0].picture
    plain = first.axes.replace("C", "")
    at = min(plain.index(letter) for letter in "YX")
    axes = origin.axes if origin.axes.replace("C", "") == plain and "C" in origin.axes else f"{plain[:at]}C{plain[at:]}"
    arrays = [_with_axes(part.picture, axes) for part in parts]
    dtype = np.result_type(*(array.dtype for array in arrays))
    data = np.concatenate([as_dask(array).astype(dtype) for array in arrays], axes.index("C"))
    channels = [channel for part in parts for channel in part.channels]
    names = [channel.name for channel in channels if channel.name]
    if len(set(names)) < len(names):  # such as a channel and its result
        channels = [replace(channel, name=part.name) for part in parts for channel in part.channels]
    history = "\n".join(dict.fromkeys(line for part in parts for line in part.picture.history.splitlines()))
    lengths = [dict(zip(first.axes, shape, strict=True)) | {"C": len(channels)} for shape in first.source_levels]
    levels = tuple(tuple(level[letter] for letter in axes) for level in lengths) if len(set(axes)) == len(axes) else ()
    joined = replace(first, data=data, axes=axes, channels=tuple(channels), history=history, source_levels=levels)
    return replace(joined, native=first.native if is_whole else {}, video=None)


def _with_axes(picture: Picture, axes: str) -> Any:
    """Its pixels, with the channel axis where `axes` has it."""
    data, own = picture.data, picture.axes
    if "C" not in own:
        return as_dask(data)[(*[slice(None)] * axes.index("C"), None)]
    order = [at for at, letter in enumerate(own) if letter != "C"]
    order.insert(axes.index("C"), own.index("C"))
    return transposed(data, order)


def _check_alike(first: _Part, other: _Part) -> None:
    a, b = first.picture, other.picture
    shapes = [[at for at in zip(p.axes, p.shape, strict=True) if at[0] != "C"] for p in (a, b)]
    if shapes[0] != shapes[1]:
        raise LowlightError(
            f"To be saved as channels, layers need the same axes and shape, but {first.name} is {a.axes} "
            f"{tuple(a.shape)} and {other.name} is {b.axes} {tuple(b.shape)}."
        )
    for axis in Layout.of(a).axes.replace("C", ""):
        for own, theirs, default in ((a.scale, b.scale, 1), (a.translation, b.translation, 0)):
            value = converted(theirs.get(axis, default), b.units.get(axis), a.units.get(axis))
            if value is None or not np.isclose(value, own.get(axis, default), rtol=1e-6, atol=0):
                raise LowlightError(f"{first.name} and {other.name} differ in scale, units or position along {axis}.")
    if first.turned.shape == other.turned.shape and not np.allclose(first.turned, other.turned):
        raise LowlightError(f"{first.name} and {other.name} are transformed differently, which one file cannot hold.")
