"""The Decompose panel, with dodge and burn."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui.widgets import FloatSlider, Slider
from napari.layers import Image, Labels, Layer, Shapes

from ..arrays.axes import Layout
from ..arrays.levels import Levels
from ..arrays.pyramids import is_pyramid
from ..errors import LowlightError
from ..options import Options
from ..progress import Job
from ..restorers.retinex import Retinex, dodge_and_burn, layer_limits, without_single_sample
from .geometry import plane_placement
from .layers import remove_layer, select
from .masks import plane_mask
from .panel import button, choice, form, row
from .settings_panel import SettingsPanel
from .source import Source

_COLORMAPS = {"reflectance": "gray", "illumination": "inferno", "relit": "inferno", "noise": "gray"}


@dataclass
class _Decomposition:
    source: Source
    layout: Layout
    parts: Retinex
    limits: Levels | None  # of a relit photo
    edits: dict[str, tuple[float, float]] = field(default_factory=dict)  # stops and feather, by mask layer
    recombined: Image | None = None


class DecomposeWidget(SettingsPanel):
    takes_several = False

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
            *self.main,
            row(self.run_button, self.cancel_button),
            self.progress_bar,
            self.message,
            self.dodge,
            self.fold("More settings", self.advanced),
        )
        self.connect_controls()

    def run(self) -> None:
        (source,) = self.sources()
        options, layout = self.controls.options().replace(axes=source.axes), source.layout()

        def job() -> Job[tuple[_Decomposition, list[Levels], Options]]:
            from ..engine.api import render
            from ..engine.preview import Previewer

            previewer = Previewer(source.data, source.evident_model)
            plan = replace(previewer.plan(options), layers=True)
            parts = Retinex(*(yield from render(plan, source.data)))
            made = _Decomposition(source, layout, parts, None if plan.model.linear else previewer.limits(options))
            return made, layer_limits(parts, layout), plan.options.replace(model=plan.model.name)

        self.start(job, lambda outcome: self._add(*outcome))

    def _add(self, made: _Decomposition, limits: list[Levels], options: Options) -> None:
        self._last, source, added = made, made.source.as_it_lies_now(), []
        with self.keeping_its_layers():
            for name, part, contrast in reversed(list(zip(Retinex._fields, made.parts, limits, strict=True))):
                shown, rgb = without_single_sample(part) if source.style["rgb"] else (part, False)
                style: dict[str, Any] = {"rgb": rgb, "contrast_limits": tuple(contrast)} | (
                    {} if rgb else {"colormap": _COLORMAPS[name]}
                )
                added.append(source.add_result(self.viewer, shown, name, dict(options), **style))
            select(self.viewer, added[-1:])
        self.dodge.expand(animate=False)
        self.update_buttons()
        self.say("Added four layers. Hide the upper ones to see the others.")

    def update_buttons(self) -> None:
        super().update_buttons()
        for control in (self.paint_button, self.draw_button, self.recombine_button):
            control.enabled = self._last is not None and not self.worker.busy

    def _on_layers(self, _event: object = None) -> None:
        super()._on_layers()
        self.mask.reset_choices()

    def _mask_choices(self, _: object = None) -> list[tuple[str, Layer]]:
        return [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, Labels | Shapes)]

    def _decomposition(self) -> _Decomposition:
        if self._last is None or is_pyramid(self._last.parts.relit):
            raise LowlightError("Dodge and burn needs the decomposition of a layer that is not multiscale.")
        if not self._last.layout.axes.removesuffix("S").endswith("YX"):
            raise LowlightError("A mask needs a layer whose last two axes are Y and X.")
        return self._last

    def _paint(self) -> None:
        last = self._decomposition()
        blank = np.zeros(last.layout.size, np.uint8)
        layer = self.mask.value = self.viewer.add_labels(blank, name="mask", **plane_placement(last.source.layer))
        layer.opacity, layer.brush_size, layer.mode = 0.4, max(10, max(blank.shape) // 15), "paint"

    def _draw(self) -> None:
        last = self._decomposition()
        where = plane_placement(last.source.layer)
        layer = self.mask.value = self.viewer.add_shapes(
            name="shape", face_color="transparent", edge_color="yellow", **where
        )
        layer.mode = "add_ellipse"

    def _recombine(self) -> None:
        last = self._decomposition()
        if self.mask.value is None:
            raise LowlightError("Paint a mask or draw a shape first.")
        last.edits[str(self.mask.value.unique_id)] = self.stops.value, self.feather.value
        edits = [
            (plane_mask(layer, last.source.layer, last.layout.size), *last.edits[str(layer.unique_id)])
            for _, layer in self._mask_choices()
            if str(layer.unique_id) in last.edits
        ]
        linear, dtype = last.limits is None, last.source.picture.dtype
        self.start(lambda: dodge_and_burn(last.parts, last.layout, edits, linear, dtype), partial(self._show, last))

    def _show(self, last: _Decomposition, result: Any) -> None:
        source = last.source.as_it_lies_now()
        with self.keeping_its_layers():
            remove_layer(self.viewer, last.recombined)
            style: dict[str, Any] = source.result_style(last.limits) | {
                "blending": "translucent",
                "opacity": 1,
            }  # it lies on its parts
            last.recombined = source.add_result(self.viewer, result, "recombined", {}, **style)
