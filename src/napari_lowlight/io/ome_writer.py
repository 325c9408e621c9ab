"""OME-XML for results. What the source's own document said is kept, and the `Picture` has the last word."""

import json
import math
import re
from typing import Any

from ome_types import model, to_xml

from ..arrays.axes import Layout
from ..arrays.history import software
from ..arrays.picture import Channel, Picture
from ..errors import LowlightError
from .ome_reader import NAMESPACE, SIZES, OmeImage, is_ours, ome_symbol

_TYPES = {"float32": "float", "float64": "double"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_GROUPS_OF_IMAGES = ("plates", "screens", "projects", "datasets", "folders")


class OmeDocument:
    """Collects the descriptions of pictures, and none of their pixels."""

    def __init__(self) -> None:
        self.pages = 0
        self._source: model.OME | None = None
        self._images: list[model.Image] = []
        self._notes: list[model.MapAnnotation] = []

    def add(self, picture: Picture, stack_axes: str, in_tiff: bool = False) -> None:
        """`stack_axes` are T, Z and C as they are stored. Along any other axis, each position is an OME image."""
        layout = Layout.of(picture)
        planes = math.prod(map(layout.length, "TZC"))
        positions = layout.count // planes
        source = picture.native.get("ome")
        if not (isinstance(source, OmeImage) and positions == 1 and _describes(source.image.pixels, layout)):
            source = None
        if source and not self._source:
            self._source = source.document
        for position in range(positions):
            template = source.image if source else self._blank_image(picture)
            pixels = _pixels(template.pixels, picture, stack_axes)
            if in_tiff:
                pixels.tiff_data_blocks = [model.TiffData(ifd=self.pages, plane_count=planes)]
                self.pages += planes
            else:
                pixels.metadata_only = model.MetadataOnly()
            references = [reference for reference in template.annotation_refs if not is_ours(reference.id)]
            references += [] if position else [self._annotate(picture)]
            changes = {"name": picture.name or template.name, "pixels": pixels, "annotation_refs": references}
            self._images.append(template.model_copy(update=changes))

    def xml(self) -> bytes:
        """In UTF-8. Bio-Formats does not take the file for OME if a µ is written as a character reference."""
        source = self._source or model.OME()
        kept = [note for note in source.structured_annotations or () if not is_ours(note.id)]
        annotations = model.StructuredAnnotations()
        annotations.extend([*kept, *self._notes])
        changes: dict[str, Any] = {"images": self._images, "structured_annotations": annotations}
        changes |= {"uuid": None, "binary_only": None, "creator": software()}
        if {image.id for image in source.images} - {image.id for image in self._images}:
            changes |= {name: [] for name in _GROUPS_OF_IMAGES}  # they would point at images that are not here
        text = '<?xml version="1.0" encoding="UTF-8"?>' + to_xml(source.model_copy(update=changes), indent=0)
        return text.encode()

    def _blank_image(self, picture: Picture) -> model.Image:
        number, lengths = f"{len(self._images)}{':new' if self._source else ''}", _lengths(Layout.of(picture))
        pixels = {"id": f"Pixels:{number}", "dimension_order": "XYZCT", "type": "uint8", **lengths}
        info = _NOT_IN_XML.sub("", picture.native.get("imagej", {}).get("Info", ""))
        return model.Image(id=f"Image:{number}", pixels=model.Pixels.model_validate(pixels), description=info or None)

    def _annotate(self, picture: Picture) -> model.AnnotationRef:
        channels = dict(enumerate(picture.own_channels))
        values = {
            "axes": picture.axes,
            "shape": list(picture.shape),
            "calibration": {
                axis: (size, picture.units.get(axis, ""))
                for axis, size in picture.scale.items()
                if axis in picture.axes and not _ome_unit(picture, axis)
            },
            "translation": picture.translation,
            "limits": {number: channel.limits for number, channel in channels.items() if channel.limits},
            "luts": {number: c.lut.tobytes().hex() for number, c in channels.items() if c.lut is not None},
            "history": picture.history,
        }
        entries = [model.Map.M(k=key, value=json.dumps(value, default=float)) for key, value in values.items() if value]
        note = model.MapAnnotation(
            id=f"Annotation:{NAMESPACE}:{len(self._notes)}", namespace=NAMESPACE, value=model.Map(ms=entries)
        )
        self._notes.append(note)
        return model.AnnotationRef(id=note.id)


def _lengths(layout: Layout) -> dict[str, int]:
    lengths = {f"size_{axis.lower()}": layout.length(axis) for axis in "XYZT"}
    return lengths | {"size_c": layout.length("C") * layout.samples}


def _describes(pixels: model.Pixels, layout: Layout) -> bool:
    return all(getattr(pixels, name) == length for name, length in _lengths(layout).items())


def _pixels(template: model.Pixels, picture: Picture, stack_axes: str) -> model.Pixels:
    layout = Layout.of(picture)
    order = "XY" + stack_axes[::-1] + "".join(axis for axis in "ZCT" if axis not in stack_axes)
    try:
        kind = model.PixelType(_TYPES.get(picture.dtype.name, picture.dtype.name))
    except ValueError:
        raise LowlightError(f"OME cannot hold {picture.dtype.name}; convert the values first.") from None
    changes: dict[str, Any] = {"dimension_order": model.Pixels_DimensionOrder(order), "type": kind}
    changes |= dict.fromkeys(("significant_bits", "big_endian", "interleaved", "metadata_only"))
    changes |= {"bin_data_blocks": [], "channels": _channels(template, picture, layout)}
    for axis, name in SIZES.items():
        if axis in picture.axes:
            unit = _ome_unit(picture, axis)
            changes |= {name: float(picture.scale[axis]), f"{name}_unit": unit} if unit else {name: None}
    if not template.planes and (place := _stage_position(picture)):
        changes["planes"] = [model.Plane(the_z=0, the_c=0, the_t=0, **place)]
    return template.model_copy(update=changes)


def _channels(template: model.Pixels, picture: Picture, layout: Layout) -> list[model.Channel]:
    """A source may list a channel for each sample, or none at all."""
    count, channels = layout.length("C"), []
    for number, channel in enumerate(picture.own_channels or [Channel()] * count):
        blank = model.Channel(id=f"Channel:{template.id.removeprefix('Pixels:')}:{number}")
        described = template.channels[number] if len(template.channels) == count else blank
        changes: dict[str, Any] = {"samples_per_pixel": layout.samples}
        changes |= {"name": channel.name} if channel.name else {}
        changes |= {"color": model.Color(channel.colour)} if channel.colour else {}
        channels.append(described.model_copy(update=changes))
    return channels


def _stage_position(picture: Picture) -> dict[str, Any]:
    place: dict[str, Any] = {}
    for axis in "XYZ":
        if axis in picture.translation and (unit := _ome_unit(picture, axis)):
            name = f"position_{axis.lower()}"
            place |= {name: picture.translation[axis], f"{name}_unit": unit}
    return place


def _ome_unit(picture: Picture, axis: str) -> model.UnitsLength | model.UnitsTime | None:
    """None if the axis has no calibration that OME can express."""
    if axis not in SIZES or not picture.scale.get(axis, 0) > 0:
        return None
    known = {unit.value: unit for unit in (model.UnitsTime if axis == "T" else model.UnitsLength)}
    return known.get(ome_symbol(picture.units.get(axis, "")))
