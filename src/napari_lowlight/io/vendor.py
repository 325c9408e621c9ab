"""The formats of microscope makers, through bioio and whichever of its readers are installed."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..arrays.picture import Channel, Picture
from ..errors import LowlightError, import_extra
from . import acquisition
from .acquisition import Acquisition
from .ome_reader import OmeImage

_BIOFORMATS = (".ims", ".oib", ".oif", ".oir", ".vsi", ".zvi")
READERS = {  # what to install for each. The readers of CZI and Bio-Formats are GPL, so no extra brings them.
    **dict.fromkeys((".nd2", ".lif"), '"napari-lowlight[microscopy]", or pip install ".[microscopy]" in a clone'),
    ".czi": "bioio bioio-czi",
    ".dv": "bioio bioio-dv",
    **dict.fromkeys(_BIOFORMATS, "bioio bioio-bioformats"),
}


def reads(path: Path) -> bool:
    return path.suffix.lower() in READERS or path.name.lower().endswith(_installed_suffixes())


@cache
def _installed_suffixes() -> tuple[str, ...]:
    if not find_spec("bioio"):
        return ()
    from bioio.plugins import get_plugins

    return tuple(get_plugins(use_cache=True))


def open_images(path: Path) -> Acquisition:
    suffix = path.suffix.lower()
    if not path.name.lower().endswith(_installed_suffixes()):
        raise LowlightError(f"{suffix} files need a reader: run pip install {READERS[suffix]}")
    file = import_extra("bioio", "microscopy", f"Reading {suffix}").BioImage(path)
    described = []
    with suppress(Exception):  # a reader may not know OME, or its translation may fail on this file
        document = file.ome_metadata
        described = [OmeImage(document, image) for image in document.images]

    def read(number: int) -> Picture:
        file.set_scene(number)
        picture = _read_scene(file, suffix)
        if len(described) != len(file.scenes):
            return picture
        ome = described[number].applied_to(picture)
        colours = [channel.colour for channel in ome.own_channels] or [None] * len(picture.channels)
        channels = tuple(replace(c, colour=colour) for c, colour in zip(picture.channels, colours, strict=False))
        translation = ome.translation if ome.units.get("X") == picture.units.get("X") else {}
        return replace(picture, channels=channels, translation=translation, native=ome.native)

    return Acquisition(list(map(str, file.scenes)), read)


def _read_scene(file: Any, suffix: str) -> Picture:
    """`BioImage` itself would drop all but the first of any axis that it has no letter for."""
    reader = file.reader
    array = reader.mosaic_xarray_dask_data if "M" in reader.dims.order else reader.xarray_dask_data
    array = array.expand_dims([axis for axis in "YX" if axis not in array.dims])
    array = array.squeeze([axis for axis, n in array.sizes.items() if n == 1 and axis not in "YX"])
    array = array.transpose(..., *(axis for axis in "YXS" if axis in array.dims))
    axes = "".join(axis if axis in tuple("TZCYXS") else "P" for axis in array.dims)
    data = array.data
    if suffix == ".czi" and "S" in axes:  # blue comes first
        data = data[..., [2, 1, 0, *range(3, data.shape[-1])]]
    sizes, interval = reader.physical_pixel_sizes, reader.time_interval
    scale = {"Z": sizes.Z, "Y": sizes.Y, "X": sizes.X, "T": interval and interval.total_seconds()}
    scale = {axis: abs(float(size)) for axis, size in scale.items() if size and axis in axes}
    return Picture(
        data if data.nbytes > acquisition.LAZY_BYTES else data.compute(),
        axes,
        scale,
        {axis: "s" if axis == "T" else "µm" for axis in scale},
        channels=tuple(Channel(str(name)) for name in reader.channel_names or ()),
        name=str(file.current_scene),
        ome=True,
        origin="microscope" if suffix in READERS or scale else None,
    )
