"""Zarr arrays and OME-Zarr images."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.axes import Layout, as_image, guess_axes
from ..arrays.containers import as_dask
from ..arrays.picture import Picture
from ..arrays.slabs import Report
from ..errors import LowlightError, import_extra

SUFFIXES = (".zarr",)
_OWN = "napari-lowlight"
_UNITS = {
    "micrometer": "µm",
    "nanometer": "nm",
    "millimeter": "mm",
    "centimeter": "cm",
    "second": "s",
    "millisecond": "ms",
}
_SMALLEST_LEVEL = 1024
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX")  # what file browsers leave in any folder
_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_CHUNK = re.compile(r"c|(c\.)?\d+(\.\d+)*")


def read(path: Path) -> Picture:
    zarr = import_extra("zarr", "zarr", "Reading zarr")
    node = zarr.open(path.resolve(), mode="r")
    own = node.attrs.get(_OWN, {})
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS", ())
        axes = own.get("axes") or guess_axes(node.shape, names)
        return Picture(as_image(node), axes, own.get("scale", {}), own.get("units", {}), origin="microscope")
    node = node["0"] if "bioformats2raw.layout" in node.attrs.get("ome", node.attrs) else node
    pyramids = node.attrs.get("ome", node.attrs).get("multiscales")
    if not pyramids:
        raise LowlightError("it is a zarr group but not an OME-Zarr image; name one of its arrays")
    datasets = pyramids[0]["datasets"]
    levels = [as_image(node[dataset["path"]]) for dataset in datasets]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramids[0].get("axes", "tczyx")]
    axes = own.get("stored_axes") or guess_axes(levels[0].shape, [axis["name"] for axis in described], rgb=False)
    steps = (
        *datasets[0].get("coordinateTransformations", ()),
        *pyramids[0].get("coordinateTransformations", ()),
    )
    sizes = np.prod([np.ones(len(axes)), *(step["scale"] for step in steps if step["type"] == "scale")], 0).tolist()
    units: dict[str, Any] = {
        a: _UNITS.get(axis["unit"], axis["unit"]) for a, axis in zip(axes, described, strict=True) if "unit" in axis
    }
    scale = {axis: size for axis, size in zip(axes, sizes, strict=True) if size != 1 or axis in units}
    if own.get("axes", axes) != axes:
        levels = [as_dask(level).transpose([axes.index(letter) for letter in own["axes"]]) for level in levels]
    return Picture(levels[0], own.get("axes", axes), scale, units, ome=True, pyramid=levels[1:], origin="microscope")


def write(path: Path, picture: Picture, report: Report) -> None:
    zarr = import_extra("zarr", "zarr", "Writing zarr")
    layout, data = Layout.of(picture), as_dask(picture.data)
    if not (picture.ome or path.stem.lower().endswith(".ome")):
        own = {"axes": layout.axes, "scale": picture.scale, "units": picture.units}
        _store(zarr.create_array, data, layout.axes, report, store=path, attributes={_OWN: own})
        return
    if not set(layout.axes) <= set("TCSZYX") or {"C", "S"} <= set(layout.axes):
        raise LowlightError(f"OME-Zarr cannot hold the axes {layout.axes}; use .tif, or .zarr without .ome.")
    axes = "".join(letter for letter in "TCSZYX" if letter in layout.axes)
    data = data.transpose([layout.axes.index(letter) for letter in axes])
    group = zarr.create_group(path, attributes={_OWN: {"axes": layout.axes, "stored_axes": axes}})
    datasets: list[dict[str, Any]] = []
    while True:
        level = len(datasets)
        stored = _store(group.create_array, data, axes, report if level == 0 else lambda _: report(1), name=str(level))
        sizes = [picture.scale.get(axis, 1.0) * (2**level if axis in "YX" else 1) for axis in axes]
        datasets.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": sizes}]})
        if max(data.shape[-2:]) <= _SMALLEST_LEVEL or min(data.shape[-2:]) < 2:
            break
        data = _halved(stored)
    described = [_describe(letter, picture.units.get(letter)) for letter in axes]
    group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": described, "datasets": datasets}]}


def _name(letter: str) -> str:
    return "c" if letter == "S" else letter.lower()


def _describe(letter: str, unit: str | None) -> dict[str, str]:
    axis = {"name": _name(letter), "type": {"T": "time", "C": "channel", "S": "channel"}.get(letter, "space")}
    return axis | ({"unit": {short: long for long, short in _UNITS.items()}.get(unit, unit)} if unit else {})


def _halved(stored: Any) -> Any:
    import dask.array as da

    even = as_dask(stored).rechunk({-2: 4096, -1: 4096})
    mean = da.coarsen(np.mean, even, {even.ndim - 2: 2, even.ndim - 1: 2}, trim_excess=True)
    return (mean if stored.dtype.kind == "f" else mean.round()).astype(stored.dtype)


def _store(create: Any, data: Any, axes: str, report: Report, **where: Any) -> Any:
    # Each block must cover whole chunks of the store, so that workers need no lock.
    chunks = tuple(sizes[0] for sizes in data.chunks)
    if any(size != sizes[0] for sizes in data.chunks for size in sizes[:-1]):
        data = data.rechunk(chunks)
    names = [_name(letter) for letter in axes]
    stored = create(shape=data.shape, dtype=data.dtype, chunks=chunks, dimension_names=names, **where)

    def after_task(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
        done = len(state["finished"])
        report(done / (done + sum(len(state[kind]) for kind in ("ready", "waiting", "running"))))

    # Given to this run alone: `with Callback()` would also hear every other computation in the process.
    data.store(stored, lock=False, callbacks=[(None, None, None, after_task, None)])
    return stored


def is_store(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def besides_the_image(path: Path) -> list[str]:
    """What a folder holds that is not the image that `read` would give: labels, other arrays, any other file."""
    arrays = []
    if is_store(path):
        zarr = import_extra("zarr", "zarr", "Writing zarr")
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Array):
            arrays = [path]
        elif pyramids := node.attrs.get("ome", node.attrs).get("multiscales"):
            arrays = [path / dataset["path"] for dataset in pyramids[0]["datasets"]]

    def strangers(folder: Path) -> Iterator[Path]:
        for entry in folder.iterdir():
            if any(array.is_relative_to(entry) for array in arrays):
                yield from strangers(entry)
            elif entry.name in _METADATA + LITTER or entry.name.startswith("._"):
                continue
            elif not (folder in arrays and _CHUNK.fullmatch(entry.name)):
                yield entry

    return sorted(entry.relative_to(path).as_posix() for entry in strangers(path))
