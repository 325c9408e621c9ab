"""The Decompose panel, with dodge and burn."""

from dataclasses import dataclass, field
from typing import Any

import napari
import numpy as np
from magicgui.widgets import FloatSlider, Slider
from napari.layers import Labels, Shapes

from ..arrays.axes import Layout
from ..arrays.levels import Levels
from ..arrays.pyramids import is_pyramid
from ..errors import LowlightError
from ..progress import Job
from ..restorers.retinex import Retinex, dodge_and_burn, layer_limits, without_single_sample
from .layers import add_result, data_of, layout_of, plane_placement, style_of
from .panel import button, choice, form, row
from .settings_panel import SettingsPanel

_COLORMAPS = {"reflectance": "gray", "illumination": "inferno", "relit": "inferno", "noise": "gray"}


@dataclass
class _Decomposition:
    source: Any
    layout: Layout
    parts: Retinex
    limits: Levels
    linear: bool
    edits: dict[str, tuple[np.ndarray, float, float]] = field(default_factory=dict)  # by mask layer
    recombined: Any = None


class DecomposeWidget(SettingsPanel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        self._last: _Decomposition | None = None
        self.mask = choice("mask", self._mask_choices, "A Labels or Shapes layer. Each keeps its own stops.")
        self.stops = FloatSlider(name="stops", value=1, min=-3, max=3, step=0.1, tooltip="One stop doubles the light.")
        self.feather = Slider(name="feather", value=12, max=200, tooltip="The softness of the mask's edge, in pixels.")
        self.paint_button = button("Paint a mask", "Add a Labels layer to paint on.", self.guarded(self._paint))
        self.draw_button = button("Draw a shape", "Add a Shapes layer to draw on.", self.guarded(self._draw))
        self.recombine_button = button("Recombine", "Relight the masked part.", self.guarded(self._recombine))
        editing = row(self.paint_button, self.draw_button), form(self.mask, self.stops, self.feather)
        self.dodge = self.fold("Dodge and burn", *editing, self.recombine_button)
        self.lay_out(
            self.main,
            self.chosen,
            row(self.run_button, self.cancel_button),
            self.progress_bar,
            self.message,
            self.dodge,
            self.fold("More settings", self.advanced),
        )
        self.connect_controls()

    def run(self) -> None:
        source, options = self.layer.value, self.layer_options()
        data, layout = data_of(source), layout_of(source, options.axes)

        def job() -> Job[tuple[_Decomposition, list[Levels]]]:
            from ..engine.api import render
            from ..engine.plan import make_plan
            from ..engine.preview import display_limits

            plan = make_plan(data, options, layers=True)
            parts = Retinex(*(yield from render(plan, data)))
            made = _Decomposition(source, layout, parts, display_limits(plan, data), plan.model.linear)
            return made, layer_limits(parts, layout)

        def add(outcome: tuple[_Decomposition, list[Levels]]) -> None:
            self._last, limits = outcome
            layers = list(zip(Retinex._fields, self._last.parts, limits, strict=True))
            for name, part, contrast in reversed(layers):
                shown, rgb = without_single_sample(part) if source.rgb else (part, False)
                style = {"rgb": rgb, "contrast_limits": tuple(contrast)} | (
                    {} if rgb else {"colormap": _COLORMAPS[name]}
                )
                add_result(self.viewer, source, shown, name, {"lowlight": dict(options)}, **style)
            self.dodge.expand(animate=False)
            self.update_buttons()
            self.say("Added four layers. Hide the upper ones to see the others.")

        self.start(job, add)

    def update_buttons(self) -> None:
        super().update_buttons()
        for control in (self.paint_button, self.draw_button, self.recombine_button):
            control.enabled = self._last is not None and not self.worker.busy

    def _on_layers(self, _event: object = None) -> None:
        super()._on_layers()
        self.mask.reset_choices()

    def _mask_choices(self, _: object = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, Labels | Shapes)]

    def _decomposition(self) -> _Decomposition:
        if self._last is None or is_pyramid(self._last.parts.relit):
            raise LowlightError("Dodge and burn needs the decomposition of a layer that is not multiscale.")
        return self._last

    def _paint(self) -> None:
        last = self._decomposition()
        blank = np.zeros(last.layout.size, np.uint8)
        layer = self.mask.value = self.viewer.add_labels(
            blank, name="mask", **plane_placement(last.source, last.layout)
        )
        layer.opacity, layer.brush_size, layer.mode = 0.4, max(10, max(blank.shape) // 15), "paint"

    def _draw(self) -> None:
        last = self._decomposition()
        where = plane_placement(last.source, last.layout)
        layer = self.mask.value = self.viewer.add_shapes(
            name="shape", face_color="transparent", edge_color="yellow", **where
        )
        layer.mode = "add_ellipse"

    def _mask_pixels(self, last: _Decomposition) -> np.ndarray:
        layer, size = self.mask.value, last.layout.size
        if layer is None:
            raise LowlightError("Paint a mask or draw a shape first.")
        if isinstance(layer, Shapes):
            to_source = np.linalg.inv(plane_placement(last.source, last.layout)["affine"])
            world = ([layer.data_to_world(point)[-2:] for point in shape] for shape in layer.data)
            shapes = [np.array(points) @ to_source[:2, :2].T + to_source[:2, 2] for points in world]
            return Shapes(shapes, shape_type=layer.shape_type).to_labels(size) > 0 if shapes else np.zeros(size, bool)
        if tuple(layer.data.shape) != size:
            raise LowlightError(f"The mask has shape {layer.data.shape}, but a plane of the image has {size}.")
        return np.asarray(layer.data) > 0

    def _recombine(self) -> None:
        last = self._decomposition()
        mask = self._mask_pixels(last)
        last.edits[str(self.mask.value.unique_id)] = mask, self.stops.value, self.feather.value
        alive = {str(layer.unique_id) for _, layer in self._mask_choices()}
        edits = [edit for name, edit in last.edits.items() if name in alive]

        def show(result: Any) -> None:
            if last.recombined is not None and last.recombined in self.viewer.layers:
                last.recombined.data = result
                return
            style = style_of(last.source, last.limits)
            last.recombined = add_result(self.viewer, last.source, result, "recombined", {}, **style)
            self.viewer.layers.move(len(self.viewer.layers) - 1, min(map(self.viewer.layers.index, self.mask.choices)))
            self.viewer.layers.selection.active = self.mask.value

        self.start(lambda: dodge_and_burn(last.parts, last.layout, edits, last.linear, last.source.dtype), show)
