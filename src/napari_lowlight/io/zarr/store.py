"""Where the images of a store lie, and what else it holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..paths import LITTER, natural_order

SUFFIXES = (".zarr",)
OWN = "napari-lowlight"  # the attribute that holds what OME-Zarr has no place for
OME_XML = "OME/METADATA.ome.xml"
_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_CHUNK = re.compile(r"c|(c\.)?\d+(\.\d+)*")
_NO_IMAGES = ("labels", "tables")


@dataclass(frozen=True)
class ZarrImage:
    """One entry of a group's `multiscales`."""

    folder: Path
    multiscale: dict[str, Any]

    @property
    def arrays(self) -> list[Path]:
        return [self.folder / dataset["path"] for dataset in self.multiscale["datasets"]]


def open_node(path: Path, mode: Literal["r", "r+"] = "r") -> Any:
    """Consolidated metadata is a copy, which may be stale."""
    import zarr

    if (path / ".zarray").exists() or not is_store(path):
        return zarr.open(path, mode=mode)
    try:
        return zarr.open_group(path, mode=mode, use_consolidated=False)
    except zarr.errors.ContainsArrayError:
        return zarr.open_array(path, mode=mode)


def is_array(node: Any) -> bool:
    return hasattr(node, "shape")


def ome_attributes(group: Any) -> dict[str, Any]:
    """Since version 0.5 they are under one key."""
    return dict(group.attrs.get("ome", group.attrs))


def is_store(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def find_images(folder: Path) -> Iterator[ZarrImage]:
    """At any depth, so that plates, wells, series and groups of positions are all the same."""
    if is_store(folder):  # a folder between two groups may be none
        if is_array(node := open_node(folder)):
            return
        first_arrays = set()
        for entry in ome_attributes(node).get("multiscales", ()):
            if (array := entry["datasets"][0]["path"]) not in first_arrays:  # or it is another pyramid of one image
                first_arrays.add(array)
                yield ZarrImage(folder, entry)
    for child in sorted(folder.iterdir(), key=natural_order):
        if child.name not in _NO_IMAGES and not child.name.startswith(".") and child.is_dir():
            yield from find_images(child)


def besides_the_image(path: Path) -> list[str]:
    """What a folder holds that is not one image at its top: labels, other images and arrays, any other file."""
    arrays = []
    if is_store(path):
        node = open_node(path)
        if is_array(node):
            arrays = [path]
        elif pyramids := ome_attributes(node).get("multiscales"):
            arrays = ZarrImage(path, pyramids[0]).arrays

    def strangers(folder: Path) -> Iterator[Path]:
        for entry in folder.iterdir():
            if any(array.is_relative_to(entry) for array in arrays):
                yield from strangers(entry)
            elif entry.name in _METADATA + LITTER or entry.name.startswith("._"):
                continue
            elif not (folder in arrays and _CHUNK.fullmatch(entry.name)):
                yield entry

    return sorted(entry.relative_to(path).as_posix() for entry in strangers(path))
