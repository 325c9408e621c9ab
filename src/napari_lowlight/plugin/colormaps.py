"""Between the colours of a file's channels and napari's colormaps."""

import zlib
from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap

from ..arrays.picture import Channel

_NAMED = {
    (255, 0, 255): "magenta",
    (0, 255, 0): "green",
    (0, 255, 255): "cyan",
    (255, 255, 0): "yellow",
    (255, 0, 0): "red",
    (0, 0, 255): "blue",
    (255, 255, 255): "gray",
}


def colormap_of(channel: Channel, number: int, count: int) -> str | Colormap:
    """Channels without a colour get different ones, first those that colour-blind eyes tell apart."""
    if channel.lut is not None:
        return Colormap(channel.lut / 255, name=f"table {zlib.crc32(channel.lut.tobytes()):08x}")
    if channel.colour is None:
        return list(_NAMED.values())[number % len(_NAMED)] if count > 1 else "gray"
    red, green, blue = channel.colour
    ramp = np.array([(0, 0, 0), channel.colour]) / 255
    return _NAMED.get((red, green, blue)) or Colormap(ramp, name=f"#{red:02x}{green:02x}{blue:02x}")


def channel_showing(colormap: dict[str, Any]) -> Channel:
    table = np.rint(Colormap(**colormap).map(np.linspace(0, 1, 256))[:, :3] * 255).astype(np.uint8)
    channel = Channel.showing(table)
    ramp = Channel(colour=channel.colour)
    return ramp if np.abs(ramp.table.astype(int) - table).max() <= 1 else channel
