"""What OME-XML says about an image."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..arrays.picture import Channel, Picture
from ..arrays.units import converted, symbol_of

if TYPE_CHECKING:
    from ome_types import model

NAMESPACE = "napari-lowlight"  # of our annotation, which holds as JSON what OME has no place for
SIZES = {"X": "physical_size_x", "Y": "physical_size_y", "Z": "physical_size_z", "T": "time_increment"}
_POSITIVE = re.compile("PhysicalSize[XYZ]|E(mission|xcitation)Wavelength")
_ESSENTIAL = ("OME", "Image", "Pixels", "Channel", "Plane")


@dataclass(frozen=True)
class OmeImage:
    """One image of a document. A result takes all of it along: instruments, plates, annotations, times."""

    document: "model.OME"
    image: "model.Image"

    @cached_property
    def own(self) -> dict[str, Any]:
        notes = (reference.ref for reference in self.image.annotation_refs if is_ours(reference.id))
        return {key: json.loads(value) for note in notes if note for key, value in note.value.items()}

    def applied_to(self, picture: Picture) -> Picture:
        pixels, scale, units = self.image.pixels, {}, {}
        for axis, name in SIZES.items():
            if axis in picture.axes and (size := getattr(pixels, name)):
                scale[axis], units[axis] = float(size), symbol_of(getattr(pixels, f"{name}_unit").value)
        for axis, (size, unit) in self.own.get("calibration", {}).items():
            scale[axis], units[axis] = size, unit
        units = {axis: unit for axis, unit in units.items() if unit}
        return replace(
            picture,
            scale=scale,
            units=units,
            translation=self.own.get("translation") or dict(self._stage_position(picture.axes, units)),
            channels=self._channels(),
            name=self.image.name or picture.name,
            ome=True,
            origin="microscope",
            native={**picture.native, "ome": self},
        )

    def _stage_position(self, axes: str, units: dict[str, str]) -> Iterator[tuple[str, float]]:
        first = min(self.image.pixels.planes, key=lambda plane: (plane.the_t, plane.the_z, plane.the_c), default=None)
        for axis in (axis for axis in "ZYX" if axis in axes):
            for holder, name in ((first, f"position_{axis.lower()}"), (self.image.stage_label, axis.lower())):
                if (at := getattr(holder, name, None)) is not None:
                    if at := converted(at, symbol_of(getattr(holder, f"{name}_unit").value), units.get(axis)):
                        yield axis, at
                    break

    def _channels(self) -> tuple[Channel, ...]:
        channels = []
        for number, channel in enumerate(self.image.pixels.channels):
            colour = channel.color.as_rgb_tuple()[:3] if "color" in channel.model_fields_set else None
            limits, lut = (self.own.get(key, {}).get(str(number)) for key in ("limits", "luts"))
            table = np.frombuffer(bytes.fromhex(lut), np.uint8).reshape(-1, 3) if lut else None
            channels.append(Channel(channel.name or "", colour, limits and tuple(limits), table))
        return tuple(channels) if any(channels) else ()


def is_ours(annotation_id: str) -> bool:
    return annotation_id.startswith(f"Annotation:{NAMESPACE}")


def parse(xml: str, remarks: list[str]) -> list[OmeImage]:
    """Many instruments write invalid OME-XML. Of such a document, the description of the pixels is still used."""
    from ome_types import from_xml  # takes most of a second

    root = ElementTree.fromstring(xml)
    _repair(root)
    with suppress(Exception):
        document = from_xml(ElementTree.tostring(root))
        return [OmeImage(document, image) for image in document.images]
    remarks.append("its OME-XML is invalid, so only the calibration, channels and planes in it are kept")
    for element in root.iter():
        element[:] = [child for child in element if _tag(child) in _ESSENTIAL]
        for name in ("ContrastMethod", "AcquisitionMode", "IlluminationType", "Creator", "UUID"):
            element.attrib.pop(name, None)
    document = from_xml(ElementTree.tostring(root))
    return [OmeImage(document, image) for image in document.images]


def _repair(root: Element) -> None:
    for element in root.iter():
        tag, attributes = _tag(element), element.attrib
        if tag == "Pixels":  # where the planes lie is tifffile's matter, and half of a long document
            element[:] = [child for child in element if _tag(child) != "TiffData"]
        if tag in ("Detector", "DetectorSettings") and "Detector:" not in attributes.get("ID", ""):  # Micro-Manager
            attributes["ID"] = "Detector:" + re.sub(r"\s", "", attributes.get("ID", "0"))
        for name, value in list(attributes.items()) if tag in ("Pixels", "Channel", "Plane") else ():
            if _POSITIVE.fullmatch(name) and not float(value or 0) > 0:
                del attributes[name]
            elif name.endswith("Unit"):
                attributes[name] = ome_symbol(symbol_of(value))


def ome_symbol(unit: str) -> str:
    return {"inch": "in", "": "pixel"}.get(unit, unit)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
