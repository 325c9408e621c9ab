"""A layer as it was when some work began. The layer itself may change or go at any moment."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from ..arrays.axes import Layout
from ..arrays.containers import unwrap
from ..arrays.levels import Levels
from ..arrays.picture import Picture
from ..arrays.pyramids import Pyramid, finest, is_pyramid
from ..io.files import origin_of
from ..models.auto import MEASUREMENT, Choice, by_evidence, choose_model
from .axes import TOLD_AXES, axes_of, calibration
from .geometry import placement
from .layers import add_image
from .provenance import FILE_KEY, RESULT_KEY, Provenance

_STYLE = ("blending", "opacity", "interpolation2d", "interpolation3d", "rendering", "projection_mode")
_origin_of = lru_cache(maxsize=256)(origin_of)


def data_of(layer: Image) -> Any:
    if not layer.multiscale:
        return layer.data
    levels = Pyramid(layer.data)
    return levels if len(levels) > 1 else levels[0]


@dataclass(frozen=True, eq=False)
class Source:
    layer: Image
    name: str
    data: Any
    picture: Picture  # the finest level, with its axes and with what the layer and its file say of its origin
    placement: dict[str, Any]
    style: dict[str, Any]
    provenance: Provenance

    @classmethod
    def of(cls, layer: Image) -> "Source":
        data, axes, path = data_of(layer), axes_of(layer), layer.source.path
        provenance = layer.metadata.get(FILE_KEY) or Provenance(path=Path(path) if path else None)
        origin = provenance.fields.get("origin") or (_origin_of(Path(path)) if path else None)
        picture = Picture(finest(data), axes, *calibration(axes, layer.scale, layer.units), origin=origin)
        style = {name: getattr(layer, name) for name in (*_STYLE, "gamma", "rgb")}
        style |= {"contrast_limits": tuple(layer.contrast_limits)} | ({} if layer.rgb else {"colormap": layer.colormap})
        return cls(layer, layer.name, data, picture, placement(layer), style, provenance)

    @property
    def axes(self) -> str:
        return self.picture.axes

    def layout(self, level: int = 0) -> Layout:
        """It raises if the data is no image, or the axes do not fit it."""
        return unwrap(self.data[level] if is_pyramid(self.data) else self.data, self.axes)[1]

    @property
    def evident_model(self) -> Choice | None:
        """What `auto` chooses, where the bare array would not tell."""
        return by_evidence(self.picture)

    def is_measurement(self) -> bool:
        """It may read some pixels."""
        if "measurement" in (record := self.layer.metadata.get(RESULT_KEY, {})):
            return record["measurement"]
        return (
            choose_model(replace(self.picture, data=unwrap(self.picture.data)[0]), self.layout()).model == MEASUREMENT
        )

    @property
    def is_current(self) -> bool:
        """Whether the layer still holds this data."""
        return finest(data_of(self.layer)) is self.picture.data

    def as_it_lies_now(self) -> "Source":
        """With the name, place and style that the layer has by now, unless it has been given another shape."""
        if tuple(self.layer.data.shape) != tuple(self.picture.shape):
            return self
        return replace(Source.of(self.layer), data=self.data, picture=self.picture)

    def result_style(self, limits: Levels | None) -> dict[str, Any]:
        """A relit photo needs `limits` of its own; a measurement is shown exactly as its source."""
        return self.style if limits is None else self.style | {"contrast_limits": tuple(limits), "gamma": 1.0}

    def add_result(
        self, viewer: ViewerModel, data: Any, suffix: str, record: dict[str, Any], history: str = "", **style: Any
    ) -> Image:
        """With a `history` it is the enhanced image, and otherwise something derived from it."""
        name, provenance = f"{self.name} {suffix}", self.provenance.derived()
        if history:
            provenance = self.provenance.enhanced(self.name, name, history, self.picture.dtype.newbyteorder("="))
        metadata = {RESULT_KEY: record, FILE_KEY: provenance}
        if len(finest(data).shape) == len(self.axes):
            metadata[TOLD_AXES] = self.axes
        return add_image(viewer, data, self.layer, name=name, metadata=metadata, **self.placement | style)
