"""Write a zarr array or OME-Zarr. A result of OME-Zarr gets its source's version, layout, metadata and labels."""

import shutil
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.axes import Layout
from ...arrays.containers import transposed
from ...arrays.picture import Channel, Picture
from ...arrays.units import UNITS
from ...errors import LowlightError, import_extra
from ..acquisition import Acquisition, Writing
from ..pyramid import Shape, level_shapes, store_array, store_pyramid
from .reader import ZarrSource, axis_order
from .store import OME_XML, OWN, find_images, is_store, ome_attributes, open_node

if TYPE_CHECKING:
    from ..ome_writer import OmeDocument

_NEWEST_VERSION, _BIOFORMATS2RAW_LAYOUT = "0.5", 3
_TYPES = {"T": "time", "C": "channel", "S": "channel", "Z": "space", "Y": "space", "X": "space"}
_WINDOW = 1024  # pixels a side, from which a display range is taken where none is known


def write(path: Path, images: Acquisition, writing: Writing) -> None:
    import zarr

    each = writing.each(images)
    first, share = next(each)
    is_ome = path.stem.lower().endswith(".ome") or (first.ome and len(_other_axes(first.axes)) <= 1)
    if len(images) == 1 and not is_ome:
        _write_array(path, first, share)
        return
    import_extra("ome_zarr_models", "zarr", "Writing OME-Zarr")
    source = _unchanged_source(first)
    root = images.store or (source.image.folder if source else None)
    if root:
        _copy_all_but_images(root, path)
    else:
        layout = {"version": _NEWEST_VERSION, "bioformats2raw.layout": _BIOFORMATS2RAW_LAYOUT}
        zarr.create_group(path, attributes={"ome": layout} if len(images) > 1 else {})
    has_xml_file = (path / OME_XML).exists() or (not root and len(images) > 1)
    document = _ome_document() if has_xml_file or (len(images) == 1 and "ome" in first.native) else None
    for number, (picture, part) in enumerate(chain([(first, share)], each)):
        if root:
            group = open_node(path / picture.native["zarr"].image.folder.relative_to(root), "r+")
        else:
            group = open_node(path, "r+") if len(images) == 1 else zarr.create_group(path / str(number))
        _write_image(group, picture, _unchanged_source(picture) if root else None, part)
        if document:
            document.add(picture, "TCZ")
    if document:
        _write_xml(path, document.xml(), has_xml_file)


def _ome_document() -> "OmeDocument":
    from ..ome_writer import OmeDocument  # ome-types takes most of a second to import

    return OmeDocument()


def _write_xml(path: Path, xml: bytes, as_file: bool) -> None:
    """OME-Zarr itself has no place for the times of planes, or for instruments."""
    import zarr

    top = open_node(path, "r+")
    if as_file:
        listing = zarr.open_group(path / "OME", mode="a", zarr_format=top.metadata.zarr_format)
        _update_ome(listing, {"series": [image.folder.relative_to(path).as_posix() for image in find_images(path)]})
        (path / OME_XML).write_bytes(xml)
    else:
        top.attrs[OWN] = top.attrs.get(OWN, {}) | {"ome_xml": xml.decode()}


def _write_array(path: Path, picture: Picture, writing: Writing) -> None:
    import zarr

    own = {name: getattr(picture, name) for name in ("axes", "scale", "units", "translation", "history")}
    own["channels"] = [_in_omeros_terms(channel) for channel in picture.own_channels]
    attributes = {**picture.native.get("zarr_attributes", {}), OWN: own}
    attributes.pop("_ARRAY_DIMENSIONS", None)
    create = partial(zarr.create_array, path, attributes=attributes)
    store_array(create, picture.data, writing.report, _names(picture.axes))


def _unchanged_source(picture: Picture) -> ZarrSource | None:
    source = picture.native.get("zarr")
    return source if source and source.geometry == picture.geometry and is_store(source.image.folder) else None


def _copy_all_but_images(source: Path, target: Path) -> None:
    """Plates, wells, labels, tables and attributes. Each image's `multiscales` is emptied, to be filled again."""
    images = list(find_images(source))
    arrays = {array for image in images for array in image.arrays}

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) in arrays or name == ".zmetadata"]

    shutil.copytree(source, target, ignore=left_out, copy_function=shutil.copyfile)
    for folder in (target, *(entry for entry in target.rglob("*") if entry.is_dir())):
        folder.chmod(folder.stat().st_mode | 0o700)  # raw data is often read-only
    places = {image.folder.relative_to(source) for image in images}
    for place in places | {parent for inner in places for parent in inner.parents}:
        # Writing a group's attributes also drops its consolidated metadata, which would describe the old arrays.
        if is_store(target / place):
            _update_ome(open_node(target / place, "r+"), {"multiscales": []} if place in places else {})


def _update_ome(group: Any, changes: dict[str, Any]) -> None:
    if changes and ("ome" in group.attrs or (group.metadata.zarr_format == 3 and "multiscales" not in group.attrs)):
        changes = {"ome": {"version": _NEWEST_VERSION, **group.attrs.get("ome", {}), **changes}}
    group.attrs.put({**group.attrs, **changes})


def _write_image(group: Any, picture: Picture, source: ZarrSource | None, writing: Writing) -> None:
    axes = source.stored_axes if source else _stored_axes(picture.axes)
    order = axis_order(picture.axes, axes)
    shapes = [tuple(shape[at] for at in order) for shape in level_shapes(picture)]
    # Labels must have as many levels as their image, and versions before 0.4 cannot describe new ones.
    if source and (picture.coarser_shapes or (source.image.folder / "labels").exists() or not _is_placed(source)):
        multiscale = source.image.multiscale
    else:
        multiscale = _multiscale(picture, axes, shapes, source)
    if group.metadata.zarr_format == 2 and not source:
        multiscale["version"] = "0.4"
    paths = [dataset["path"] for dataset in multiscale["datasets"]]
    names = [axis["name"] if isinstance(axis, dict) else axis for axis in multiscale.get("axes", ())]
    data = transposed(picture.data, order)
    levels = store_pyramid(group, dict(zip(paths, shapes, strict=False)), data, writing.report, names)
    known = ome_attributes(group)
    changes: dict[str, Any] = {"multiscales": [*known.get("multiscales", ()), multiscale]}
    if picture.own_channels and "S" not in axes:
        changes["omero"] = _omero(known.get("omero", {}), picture.own_channels, levels[-1], axes)
    _update_ome(group, changes)
    reordered = {"axes": picture.axes, "stored_axes": axes} if axes != picture.axes or "S" in axes else {}
    group.attrs[OWN] = reordered | {"history": picture.history}


def _is_placed(source: ZarrSource) -> bool:
    return "coordinateTransformations" in source.image.multiscale["datasets"][0]


def _other_axes(axes: str) -> list[str]:
    """OME-Zarr holds one axis besides time and space."""
    return [axis for axis in axes if axis not in "TZYX"]


def _stored_axes(axes: str) -> str:
    others = _other_axes(axes)
    if len(others) > 1:
        raise LowlightError(f"OME-Zarr cannot hold the axes {axes}; use .tif, or .zarr without .ome.")
    return "".join(axis for axis in ("T", *others, *"ZYX") if axis in axes)


def _names(axes: str) -> list[str]:
    return ["c" if axis == "S" else axis.lower() for axis in axes]


def _multiscale(picture: Picture, axes: str, shapes: list[Shape], source: ZarrSource | None) -> dict[str, Any]:
    from ome_zarr_models.v04.axes import Axis
    from ome_zarr_models.v04.multiscales import Dataset

    sizes = np.array([picture.scale.get(axis, 1.0) for axis in axes])
    origin = np.array([picture.translation.get(axis, 0.0) for axis in axes])
    paths = [source.image.multiscale["datasets"][0]["path"] if source else "0"]
    paths += [f"{paths[0]}_{level}" if paths[0] != "0" else str(level) for level in range(1, len(shapes))]
    datasets = []
    for path, shape in zip(paths, shapes, strict=True):
        factors = np.divide(shapes[0], shape)
        factors = np.where(np.abs(np.divide(shapes[0], factors.round()) - shape) < 1, factors.round(), factors)
        shift = origin + sizes * (factors - 1) / 2  # coordinates are those of pixels' centres
        dataset = Dataset.build(
            path=path, scale=(sizes * factors).tolist(), translation=shift.tolist() if shift.any() else None
        )
        datasets.append(dataset.model_dump(mode="json"))
    if source:  # only its levels are new, and they have the whole placement
        kept = {key: value for key, value in source.image.multiscale.items() if key != "coordinateTransformations"}
        return kept | {"datasets": datasets}
    units = [UNITS[unit].name if (unit := picture.units.get(axis)) in UNITS else unit for axis in axes]
    described = [
        Axis(name=name, type=_TYPES.get(axis, "position"), unit=unit).model_dump(exclude_none=True)
        for axis, name, unit in zip(axes, _names(axes), units, strict=True)
    ]
    return {"axes": described, "datasets": datasets} | ({"name": picture.name} if picture.name else {})


def _omero(known: dict[str, Any], channels: tuple[Channel, ...], coarsest: Any, axes: str) -> dict[str, Any]:
    layout, own, entries = Layout(axes, coarsest.shape), known.get("channels", ()), []
    for number, channel in enumerate(channels):
        entry = {"active": True, "color": "FFFFFF", **(own[number] if len(own) == len(channels) else {})}
        start, end = channel.limits or _display_range(coarsest, layout, number)
        window = {"min": min(start, 0), "max": end} | (entry.get("window") or {}) | {"start": start, "end": end}
        entries.append(entry | _in_omeros_terms(channel) | {"window": window})
    return known | {"channels": entries}


def _in_omeros_terms(channel: Channel) -> dict[str, Any]:
    terms = {
        "label": channel.name,
        "color": channel.colour and bytes(channel.colour).hex().upper(),
        "window": channel.limits and {"start": channel.limits[0], "end": channel.limits[1]},
    }
    return {key: value for key, value in terms.items() if value}


def _display_range(array: Any, layout: Layout, channel: int) -> tuple[float, float]:
    """OME-Zarr cannot name a channel without giving one."""
    index = tuple(channel if axis == "C" else layout.length(axis) // 2 for axis in layout.stack_axes)
    rows, columns = (slice(max(n - _WINDOW, 0) // 2, (n + _WINDOW) // 2) for n in layout.size)
    values = layout.read(array, index, (rows, columns))
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
