"""ImageJ's metadata, read and written."""

import codecs
import re
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays.axes import Layout
from ...arrays.picture import Channel, Picture
from ...arrays.units import symbol_of

_POLYNOMIALS = range(4)  # the calibration functions from a straight line to the fourth degree
_SIGNED_OFFSET = 32768
_SIGNED = {"cf": 0, "c0": -_SIGNED_OFFSET, "c1": 1}
_TIFFFILE = "1.11a"  # the version that tifffile claims to be
_FUNCTION = re.compile(r"cf|c\d|zeroclip")
# Everything else, such as Info, ROIs and overlays, is carried as it is.
_REWRITTEN = re.compile(
    r"ImageJ|images|channels|slices|frames|hyperstack|order|[yzt]?unit|spacing|finterval|[xyz]origin|min|max|Ranges|LUTs"
)


def applied_to(picture: Picture, metadata: dict[str, Any], resolution: tuple[float, float]) -> Picture:
    unit = metadata.get("unit")
    named = {
        "X": unit,
        "Y": metadata.get("yunit", unit),
        "Z": metadata.get("zunit", unit),
        "T": metadata.get("tunit", "s"),
    }
    scale = {axis: 1 / dots for axis, dots in zip("XY", resolution, strict=True) if dots and (unit or dots != 1)}
    scale |= {
        axis: abs(float(metadata[key])) for axis, key in (("Z", "spacing"), ("T", "finterval")) if metadata.get(key)
    }
    if unit and "Z" not in scale and metadata.get("ImageJ") != _TIFFFILE:
        scale["Z"] = 1.0  # ImageJ itself leaves a spacing of 1 out
    scale = {axis: size for axis, size in scale.items() if axis in picture.axes}
    units = {axis: symbol for axis in scale if (symbol := symbol_of(_unescaped(named[axis] or "")))}
    origins = {axis: metadata.get(f"{axis.lower()}origin") for axis in "ZYX" if axis in picture.axes}
    picture = replace(
        picture,
        scale=scale or picture.scale,
        units=units or picture.units,
        translation={axis: -float(at) * scale.get(axis, 1) for axis, at in origins.items() if at},
        channels=_channels(picture, metadata),
        native={"imagej": {key: value for key, value in metadata.items() if not _REWRITTEN.fullmatch(key)}},
    )
    return _calibrated(picture)


def fits(layout: Layout, dtype: np.dtype) -> bool:
    """ImageJ has one order of axes, forgets those of length 1, and has colour only in 8 bits."""
    kinds = "B" if layout.samples == 3 else "BHhf" if layout.samples == 1 else ""
    return bool(re.fullmatch("T?Z?C?YXS?", layout.axes)) and 1 not in layout.shape and dtype.char in kinds


def write_options(picture: Picture, remarks: list[str]) -> dict[str, Any]:
    layout, scale, units = Layout.of(picture), picture.scale, picture.units
    metadata = dict(picture.native.get("imagej", {}))
    if isinstance(metadata.get("Labels"), list) and len(metadata["Labels"]) != layout.count:
        del metadata["Labels"]
    if "cf" in metadata and picture.dtype.kind == "f":
        remarks.append("ImageJ does not apply its calibration function to floats; keep the input's dtype to have it")
    keys: dict[str, Any] = {"spacing": scale.get("Z"), "finterval": scale.get("T")}
    keys |= {"unit": units.get("X"), "tunit": units.get("T")}
    keys |= {f"{axis.lower()}unit": units[axis] for axis in "YZ" if units.get(axis, keys["unit"]) != keys["unit"]}
    keys |= {
        f"{axis.lower()}origin": -at / scale.get(axis, 1) for axis, at in picture.translation.items() if axis in "XYZ"
    }
    metadata |= {key: _escaped(value) if isinstance(value, str) else value for key, value in keys.items() if value}
    if added := [line for line in picture.history.splitlines() if line not in metadata.get("Info", "")]:
        metadata["Info"] = "\n".join(filter(None, [metadata.get("Info"), *added]))
    options: dict[str, Any] = {"metadata": metadata | {"axes": layout.axes}}
    if "X" in scale and "Y" in scale:
        unit = {"inch": "INCH", "cm": "CENTIMETER"}.get(units.get("X", ""), "NONE")
        options |= {"resolution": (1 / scale["X"], 1 / scale["Y"]), "resolutionunit": unit}
    if layout.samples == 1 and picture.own_channels:
        _add_display(options, picture)
    return options


def _add_display(options: dict[str, Any], picture: Picture) -> None:
    channels, metadata = picture.own_channels, options["metadata"]
    # ImageJ holds signed integers as unsigned ones, and its display ranges are in those.
    offset = _SIGNED_OFFSET if picture.dtype.char == "h" else 0
    limits = [value + offset for channel in channels for value in channel.limits or ()]
    if len(limits) == 2 * len(channels):
        metadata |= {"min": limits[0], "max": limits[1]} | ({"Ranges": limits} if len(channels) > 1 else {})
    if any(channel.colour for channel in channels):
        if len(channels) > 1:
            metadata |= {"LUTs": [channel.table.T for channel in channels], "mode": metadata.get("mode", "composite")}
        elif picture.dtype.char != "h":
            options["colormap"] = channels[0].table.T.astype(np.uint16) * 256
            options["photometric"] = "palette" if picture.dtype.char == "B" else "minisblack"


def _channels(picture: Picture, metadata: dict[str, Any]) -> tuple[Channel, ...]:
    count = Layout.of(picture).length("C")
    ranges = metadata.get("Ranges") or [metadata[key] for key in ("min", "max") if key in metadata]
    luts = metadata.get("LUTs", [])
    luts = [luts] if isinstance(luts, np.ndarray) else luts
    channels = []
    for number in range(count):
        channel = Channel.showing(luts[number].T) if number < len(luts) else (picture.channels or [Channel()])[0]
        limits = tuple(map(float, ranges[2 * number : 2 * number + 2]))
        channels.append(replace(channel, limits=(limits[0], limits[1]) if len(limits) == 2 else None))
    return tuple(channels) if any(channels) else ()


def _calibrated(picture: Picture) -> Picture:
    """ImageJ ignores a calibration function on floats, so it is applied now. Signed 16 bits are stored as one."""
    metadata, data = picture.native["imagej"], picture.data
    if data.dtype.char == "h":  # only its display ranges are unsigned
        metadata = metadata | _SIGNED
    if metadata.get("cf") not in _POLYNOMIALS or data.dtype.kind not in "ui":
        return picture
    terms = [float(metadata.get(f"c{power}", 0)) for power in range(metadata["cf"] + 2)]

    def calibrate(raw: Any) -> Any:
        return sum(term * raw**power for power, term in enumerate(terms))

    if data.dtype.char == "H" and _SIGNED.items() <= metadata.items():
        data = (data.astype(np.int32) - _SIGNED_OFFSET).astype(np.int16)
    elif data.dtype.char != "h":
        data = calibrate(data.astype(np.float64)).astype(np.float32)
    channels = tuple(
        replace(channel, limits=channel.limits and tuple(sorted(map(calibrate, channel.limits))))
        for channel in picture.channels
    )
    kept = {key: value for key, value in metadata.items() if not _FUNCTION.fullmatch(key)}
    return replace(picture, data=data, channels=channels, native={"imagej": kept})


def _escaped(unit: str) -> str:
    return "um" if unit == "µm" else "".join(letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in unit)


def _unescaped(unit: object) -> str:
    return re.sub(r"\\u[0-9A-Fa-f]{4}", lambda found: codecs.decode(found[0], "unicode_escape"), str(unit))
