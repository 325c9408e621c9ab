"""The part of the Measure panel that shows whether a denoised measurement can be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image
from napari.utils.colormaps import Colormap

from ..arrays.pyramids import Pyramid, is_pyramid
from ..comparison.tables import Row
from ..metrics.noise import BLOCK
from ..metrics.quality import QualityCheck
from ..metrics.residual import DISAGREES, PlanePair
from .layers import add_image, remove_layer
from .panel import button, text_label
from .plots import BeforeAndAfter
from .provenance import TEMPORARY
from .source import Source
from .table import Table

if TYPE_CHECKING:
    from .measure import MeasureWidget

_HEADINGS = {
    "layer": "layer",
    "plane": "plane",
    "object": "no.",
    "before": "before",
    "after": "after",
    "percent": "change\n%",
}
_MOST_MAPPED_AT_ONCE = 2**24  # pixels; larger maps are made as they are looked at
_WARNING = Colormap(
    [(1, 0, 0, 0), (1, 0, 0, 0), (1, 0, 0, 0.8), (1, 1, 0, 1)], controls=[0, 0.45, 0.5, 1], name="disagreement"
)
_STYLES: dict[str, dict[str, Any]] = {
    "residual": {"contrast_limits": (-4, 4), "colormap": "gray"},
    "disagreement": {"contrast_limits": (0, 2 * DISAGREES), "colormap": _WARNING},
}


@dataclass(frozen=True)
class Checked:
    result: Source
    maps: Mapping[str, Any]
    objects: list[Row]


def maps_of(result: Source, raw: Source) -> dict[str, Any]:
    """Those of a pyramid are pyramids, since a layer of its finest level alone could not be shown."""
    kinds = {"residual": PlanePair.residual, "disagreement": PlanePair.disagreement}
    if not (is_pyramid(result.data) and is_pyramid(raw.data)):
        check = QualityCheck(result.data, raw.data, result.axes)
        is_large = math.prod(result.picture.shape) > _MOST_MAPPED_AT_ONCE
        return {name: _for_a_layer(check.map(kind, is_large), result, name) for name, kind in kinds.items()}
    levels = zip(result.data, raw.data, strict=False)
    checks = [
        QualityCheck(*pair, result.axes) for at, pair in enumerate(levels) if min(result.layout(at).size) >= BLOCK
    ]
    return {
        name: Pyramid(_for_a_layer(check.map(kind, lazy=True), result, name) for check in checks)
        for name, kind in kinds.items()
    }


def _for_a_layer(values: Any, result: Source, name: str) -> Any:
    """One value a pixel, also for a colour image."""
    if not result.style["rgb"]:
        return values
    return values.max(-1) if name == "disagreement" else values.sum(-1) / values.shape[-1] ** 0.5


class QualityView:
    def __init__(self, panel: "MeasureWidget") -> None:
        self._panel = panel
        self.maps: dict[str, list[Image]] = {}  # by the name of the result
        self.table, self.plot, self.caption = Table(), BeforeAndAfter(), text_label("objects_caption")
        self.export_button = button("Export objects…", "Save every object's intensities.", panel.guarded(self._export))
        self.rows = self.caption, self.plot.native, self.table, self.export_button

    def show(self, checked: list[Checked]) -> None:
        viewer = self._panel.viewer
        for layers in self.maps.values():
            for layer in layers:
                remove_layer(viewer, layer)
        self.maps = {}
        for found in (found for found in checked if found.maps):
            placement, is_first = found.result.as_it_lies_now().placement, not self.maps
            options = placement | {"rgb": False, "visible": is_first, "metadata": {TEMPORARY: True}}
            self.maps[found.result.name] = [
                add_image(viewer, data, name=f"{found.result.name} {kind}", **options | _STYLES[kind])
                for kind, data in found.maps.items()
            ]
        self._show_objects({found.result.name: found.objects for found in checked if found.objects})

    def show_maps_of(self, name: str) -> None:
        for other, layers in self.maps.items() if name in self.maps else ():
            for layer in layers:
                layer.visible = other == name

    def _show_objects(self, objects: dict[str, list[Row]]) -> None:
        rows = [
            {"layer": name} | row | {"percent": 100 * row["change"]} for name, own in objects.items() for row in own
        ]
        self.table.show_rows(rows, _HEADINGS)
        self.plot.show(
            {
                name: [(row["before"] - row["background"], row["after"] - row["background"]) for row in own]
                for name, own in objects.items()
            }
        )
        self.caption.value = "Each object's integrated intensity:"
        self.caption.visible = self.export_button.visible = bool(rows)

    def _export(self) -> None:
        rows = [{name: value for name, value in row.items() if name != "percent"} for row in self.table.rows]
        self._panel.ask_and_export(Path("objects.csv"), rows)
