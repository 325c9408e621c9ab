"""Read the images of a zarr store, lazily."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays.axes import as_image, guess_axes
from ...arrays.containers import transposed
from ...arrays.picture import Channel, Picture
from ...arrays.units import symbol_of
from ...errors import LowlightError, import_extra
from .. import ome_reader
from ..acquisition import Acquisition
from .store import OME_XML, OWN, ZarrImage, find_images, is_array, is_store, ome_attributes, open_node

_BY_TYPE = {"time": "t", "channel": "c"}
_BEFORE_AXES_WERE_NAMED = "tczyx"


@dataclass(frozen=True)
class ZarrSource:
    """Where a picture came from. While its geometry is the same, a result gets the same metadata and labels."""

    image: ZarrImage
    geometry: object
    stored_axes: str


def open_images(path: Path) -> Acquisition:
    path = path.resolve()
    if is_array(node := open_node(path)):
        return Acquisition.of(_read_array(node))
    import_extra("ome_zarr_models", "zarr", "Reading OME-Zarr")
    images = list(find_images(path))
    if not images:
        raise LowlightError("it is a zarr group but not an OME-Zarr image; name one of its arrays")
    places = [image.folder.relative_to(path).as_posix() for image in images]
    names = [
        str(image.multiscale.get("name") or "") if at == "." else at for image, at in zip(images, places, strict=True)
    ]
    described = _described_in_xml(path, places)

    def read(number: int) -> Picture:
        picture = replace(_read_image(images[number]), name=names[number])
        if not described:
            return picture
        ome = described[number].applied_to(picture)
        return replace(picture, channels=picture.channels or ome.channels, name=ome.name, native=ome.native)

    return Acquisition(names, read, store=path)


def _described_in_xml(path: Path, places: list[str]) -> list[ome_reader.OmeImage]:
    """bioformats2raw lists the same images in OME-XML, with their times and instruments."""
    file = path / OME_XML
    xml = file.read_text("utf-8") if file.is_file() else open_node(path).attrs.get(OWN, {}).get("ome_xml")
    found = ome_reader.parse(xml, []) if xml else []
    if len(found) != len(places):
        return []
    order = ome_attributes(open_node(file.parent)).get("series", ()) if is_store(file.parent) else ()
    return [found[order.index(place)] for place in places] if sorted(order) == sorted(places) else found


def _read_array(array: Any) -> Picture:
    own = array.attrs.get(OWN, {})
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return Picture(
        as_image(array),
        own.get("axes") or guess_axes(array.shape, names),
        own.get("scale", {}),
        own.get("units", {}),
        translation=own.get("translation", {}),
        channels=tuple(map(_channel, own.get("channels", ()))),
        history=own.get("history", ""),
        origin="microscope",
        native={"zarr_attributes": dict(array.attrs)},
    )


def _read_image(image: ZarrImage) -> Picture:
    from ome_zarr_models.v04.axes import Axis

    if "coordinateSystems" in image.multiscale:
        raise LowlightError("it is OME-Zarr 0.6 or later, and only versions up to 0.5 can be read")
    group, levels = open_node(image.folder), [as_image(open_node(array)) for array in image.arrays]
    own, listed = group.attrs.get(OWN, {}), image.multiscale.get("axes", _BEFORE_AXES_WERE_NAMED)
    described = [Axis(**axis) if isinstance(axis, dict) else Axis(name=axis) for axis in listed]
    stored_axes = own.get("stored_axes") or _letters(described, levels[0].shape)
    sizes, shifts = _placement(image.multiscale, len(stored_axes))
    units = {a: symbol_of(str(axis.unit or "")) for a, axis in zip(stored_axes, described, strict=True)}
    units = {axis: unit for axis, unit in units.items() if unit}
    axes = own.get("axes", stored_axes)
    data, *pyramid = (transposed(level, axis_order(stored_axes, axes)) for level in levels)
    picture = Picture(
        data,
        axes,
        {axis: size for axis, size in zip(stored_axes, sizes, strict=True) if size != 1 or axis in units},
        units,
        translation={axis: shift for axis, shift in zip(stored_axes, shifts, strict=True) if shift},
        channels=tuple(map(_channel, ome_attributes(group).get("omero", {}).get("channels", ()))),
        history=own.get("history", ""),
        ome=True,
        pyramid=pyramid,
        origin="microscope",
    )
    return replace(picture, native={"zarr": ZarrSource(image, picture.geometry, stored_axes)})


def axis_order(given: str, wanted: str) -> list[int]:
    """Several axes may share the letter P, but then they are never reordered."""
    return list(range(len(given))) if given == wanted else [given.index(axis) for axis in wanted]


def _letters(axes: list[Any], shape: tuple[int, ...]) -> str:
    """An axis of a type of its own, such as an angle or a position, is never taken for time or depth."""
    spatial = [at for at, axis in enumerate(axes) if axis.type == "space"]
    names = [_BY_TYPE.get(axis.type, axis.name if axis.type in (None, "space") else "p") for axis in axes]
    if not {str(names[at]).lower() for at in spatial} <= set("zyx"):
        for at, name in zip(reversed(spatial), "xyz", strict=False):
            names[at] = name
    return guess_axes(shape, names, rgb=False)


def _placement(multiscale: dict[str, Any], count: int) -> tuple[list[float], list[float]]:
    """The scale and translation of the finest level: its own, and then those of the whole pyramid."""
    from ome_zarr_models.v04.coordinate_transformations import VectorScale, VectorTranslation

    sizes, shifts = np.ones(count), np.zeros(count)
    for holder in (multiscale["datasets"][0], multiscale):
        for step in holder.get("coordinateTransformations") or ():
            if step["type"] == "scale":
                sizes, shifts = (values * VectorScale(**step).scale for values in (sizes, shifts))
            elif step["type"] == "translation":
                shifts = shifts + VectorTranslation(**step).translation
    return sizes.tolist(), shifts.tolist()


def _channel(omero: dict[str, Any]) -> Channel:
    """Real stores leave out any part of this, so the strict model would refuse them."""
    window, code = omero.get("window") or {}, re.match(r"#?([0-9a-fA-F]{6})", str(omero.get("color")))
    limits = (float(window["start"]), float(window["end"])) if {"start", "end"} <= window.keys() else None
    red, green, blue = bytes.fromhex(code[1] if code else "FFFFFF")
    return Channel(str(omero.get("label") or ""), (red, green, blue) if code else None, limits)
