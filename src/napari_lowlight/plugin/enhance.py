"""The Enhance panel."""

from dataclasses import dataclass
from typing import Any

import napari
from magicgui.widgets import CheckBox, FloatSlider
from napari.layers import Image
from qtpy.QtWidgets import QApplication

from ..arrays.axes import Layout
from ..arrays.levels import Levels
from ..errors import naming
from ..options import Options
from ..progress import Job, within
from .batch import Batch
from .layers import results_of, select
from .measure import MeasureWidget
from .panel import button, form, row
from .provenance import RESULT_KEY
from .saving import ask_and_save
from .settings_panel import SettingsPanel
from .source import Source


@dataclass(frozen=True)
class _Outcome:
    source: Source
    data: Any
    limits: Levels | None  # of a relit photo
    record: dict[str, Any]
    history: str


class EnhanceWidget(SettingsPanel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        self.preview = CheckBox(name="preview", text="live preview", tooltip="Enhance what is on screen as you adjust.")
        self.wipe = FloatSlider(
            name="wipe", min=0, max=1, step=0.01, tooltip="Show the input to the left of this line."
        )
        self.copy_button = button("Copy as Python", "Copy the call that gives this result.", self.guarded(self._copy))
        self.check_button = button(
            "Check", "Show in Measure whether the results can be trusted.", self.guarded(self._check_results)
        )
        self.save_button = button("Save…", "Save the results as one file.", self.guarded(self._save))
        batch = self._batch = Batch(self, self.controls.options)
        self.folder, self.output, self.overwrite, self.batch_button = (
            batch.folder,
            batch.output,
            batch.overwrite,
            batch.button,
        )
        self.lay_out(
            *self.main,
            form(self.preview, self.wipe),
            row(self.run_button, self.cancel_button),
            row(self.check_button, self.save_button, self.copy_button),
            self.progress_bar,
            self.message,
            self.fold("More settings", self.advanced),
            self.fold("Batch", batch.form, batch.button),
        )
        self._preview_declined = False
        self.preview.changed.connect(self.previews.set_drawing)
        self.preview.native.clicked.connect(lambda on: setattr(self, "_preview_declined", not on))
        self.previews.overruled.connect(self._end_preview)
        self.wipe.changed.connect(self.previews.set_wipe)
        self.wipe.changed.connect(self._offer_preview)
        self.controls.slid.connect(self._offer_preview)
        self.connect_controls()

    def run(self) -> None:
        sources, options = self.sources(), self.controls.options()
        self.start(lambda: _enhanced(sources, options), self._add)

    def as_python(self) -> str:
        kinds, options = {finding.layer: finding.measurement for finding in self.findings}, self.controls.options()
        calls = [
            _call(source, options.applying_to(kinds[source.layer]) if source.layer in kinds else options)
            for source in self.sources()
        ]
        return _script(calls)

    def update_buttons(self) -> None:
        super().update_buttons()
        self.batch_button.enabled = not self.worker.busy
        has_results = any(RESULT_KEY in layer.metadata for layer in self._results())
        self.check_button.enabled = self.save_button.enabled = has_results and not self.worker.busy

    def _on_layers(self, _event: object = None) -> None:
        super()._on_layers()
        self.update_buttons()

    def _add(self, outcomes: list[_Outcome]) -> None:
        self._end_preview()
        added: list[Image] = []
        with self.keeping_its_layers():
            for outcome in outcomes:
                source = outcome.source.as_it_lies_now()
                replaced = [source.layer, *results_of(self.viewer, source.layer)] if source.is_current else []
                style = source.result_style(outcome.limits)
                added.append(
                    source.add_result(self.viewer, outcome.data, "enhanced", outcome.record, outcome.history, **style)
                )
                if replaced and outcome.limits is None:
                    added[-1].contrast_limits_range = source.layer.contrast_limits_range
                for layer in replaced:
                    layer.visible = False
            select(self.viewer, added)
        self.say(f"Added {', '.join(layer.name for layer in added)}.")

    def _offer_preview(self) -> None:
        if not self._preview_declined and not self.worker.busy:
            self.preview.value = True

    def _end_preview(self) -> None:
        self.preview.value = False

    def _on_removal(self) -> None:
        self._end_preview()
        super()._on_removal()

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.as_python())
        self.say("Copied. Paste it into napari's console.")

    def _results(self) -> list[Image]:
        """The newest of each layer, or the layer itself if it has none."""
        return [(results_of(self.viewer, layer) or [layer])[-1] for layer in self.layers]

    def _check_results(self) -> None:
        with self.keeping_its_layers():
            select(self.viewer, self._results())
        window = self.viewer.window  # which has one name for a dock from the menu, and another for one from code
        panel = next((dock for dock in window.dock_widgets.values() if isinstance(dock, MeasureWidget)), None)
        if panel is None:
            panel = window.add_plugin_dock_widget("napari-lowlight", "Measure", tabify=True)[1]
        panel.native.parent().show()
        panel.native.parent().raise_()
        panel.layers.value = self._results()
        panel.measure_button.native.click()

    def _save(self) -> None:
        ask_and_save(self, self._results())


def _enhanced(sources: list[Source], options: Options) -> Job[list[_Outcome]]:
    from ..engine.api import render
    from ..engine.preview import Previewer

    plans, outcomes = [], []
    for source in sources:  # all first, so that a refusal wastes no work
        with naming(source.name if len(sources) > 1 else ""):
            previewer, own = Previewer(source.data, source.evident_model), options.replace(axes=source.axes)
            plan = previewer.plan(own)
            plans.append((plan, None if plan.model.linear else previewer.limits(own)))
    for number, (source, (plan, limits)) in enumerate(zip(sources, plans, strict=True)):
        (result,) = yield from within(render(plan, source.data), number, len(sources))
        record = dict(plan.options) | {
            "model": plan.model.name,
            "measurement": plan.model.linear,
            "source": source.name,
        }
        record |= {"source_id": str(source.layer.unique_id), "python": _script([_call(source, plan.options)])}
        outcomes.append(_Outcome(source, result, limits, record, plan.record()))
    return outcomes


def _call(source: Source, options: Options) -> str:
    """The engine would get the bare array, so the call says what only the layer knows."""
    options = options.replace(axes=None if source.axes == Layout.of(source.picture.data).axes else source.axes)
    if options.model == "auto" and source.evident_model:
        options = options.replace(model=source.evident_model.model)
    arguments = "".join(f", {name}={value!r}" for name, value in options.changed().items())
    return f"napari_lowlight.enhance(viewer.layers[{source.name!r}].data{arguments})"


def _script(calls: list[str]) -> str:
    listing = "".join(f"    {call},\n" for call in calls)
    return "import napari_lowlight\n\n" + (f"result = {calls[0]}" if len(calls) == 1 else f"results = [\n{listing}]")
