"""The Measure panel."""

from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox, FileEdit, FloatSpinBox, Select
from qtpy.QtWidgets import QFileDialog

from ..comparison.tables import Row, write_table
from ..errors import LowlightError
from ..io.paths import user_path
from ..metrics.protocol import METRICS, Protocol
from ..progress import Job, within
from .compare import Comparison
from .layers import add_result, data_of, guessed_axes
from .panel import Panel, button, choice, form, row
from .table import Table

_METRIC_HELP = {
    "psnr": "Peak signal-to-noise ratio in dB. Higher is better.",
    "ssim": "Structural similarity. Higher is better.",
    "nrmse": "Normalised root mean squared error. Lower is better.",
    "niqe": "Naturalness, without a reference. Lower is better.",
    "lpips": "Perceptual distance on VGG-16, which is downloaded once. Lower is better.",
}
_FIT_HELP = "Many papers match the mean first, which a user without a reference cannot. Microscopy needs an affine fit."


class MeasureWidget(Panel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        self.layers = Select(
            name="layers", choices=self.layer_choices, tooltip="The layers to score. Ctrl-click for more."
        )
        self.layers.native.setFixedHeight(90)
        self.layers.native.setMinimumWidth(100)
        references = "The well-lit truth. Without one, only NIQE is measured."
        self.reference = choice("reference", lambda _: [("none", None), *self.layer_choices()], references)
        self.metrics = [
            CheckBox(name=m, text=m.upper(), value=m in METRICS[:3], tooltip=_METRIC_HELP[m]) for m in METRICS
        ]
        self.fit = choice("fit", ["plain", "mean matched", "affine fit"], _FIT_HELP, label="protocol")
        self.grey_ssim = CheckBox(name="grey_ssim", text="grey SSIM", tooltip="Compute SSIM on luma.")
        self.data_range = FloatSpinBox(name="data_range", max=1e12, tooltip="Inferred from the reference by default.")
        self.data_range.native.setSpecialValueText("auto")
        self.data_range.native.setMinimumWidth(100)
        niqe_help = "Scores with the bundled model differ from published ones."
        self.niqe_model = FileEdit(name="niqe_model", label="NIQE model", filter="*.npz", tooltip=niqe_help)
        self.measure_button = button("Measure", "Score the chosen layers.", self.guarded(self._measure))
        self.export_button = button("Export CSV…", "Save the table.", self.guarded(self._ask))
        self.map_buttons = [
            button("SSIM map", "Add the SSIM at each pixel as a layer.", self.guarded(lambda: self._map("ssim"))),
            button("Error map", "Add the absolute error as a layer.", self.guarded(lambda: self._map("error"))),
        ]
        self.table, self.comparison = Table(190), Comparison(self)
        self.lay_out(
            form(self.layers, self.reference, self.fit),
            row(*self.metrics[:3]),
            row(*self.metrics[3:], self.grey_ssim),
            row(self.measure_button, self.cancel_button),
            self.progress_bar,
            self.message,
            self.table,
            row(self.export_button, *self.map_buttons),
            *self.comparison.rows,
            self.fold("More settings", form(self.data_range, self.niqe_model)),
        )
        self.comparison.show_ranking(None)
        active = viewer.layers.selection.active
        self.layers.value = [active] if active in self.layers.choices else []
        self.reference.changed.connect(self.update_buttons)
        self.update_buttons()

    def update_buttons(self) -> None:
        super().update_buttons()
        idle, has_reference = not self.worker.busy, self.reference.value is not None
        self.measure_button.enabled = self.comparison.button.enabled = idle
        self.export_button.enabled = bool(self.table.rows)
        for control in (self.fit, self.grey_ssim, *self.metrics):
            control.enabled = has_reference
        for control in self.map_buttons:
            control.enabled = idle and has_reference

    def chosen_layers(self) -> list[Any]:
        if not self.layers.value:
            raise LowlightError("Choose at least one layer in the list.")
        return list(self.layers.value)

    def reference_data(self) -> Any:
        return None if self.reference.value is None else data_of(self.reference.value)

    def protocol(self) -> Protocol:
        niqe_model = self.niqe_model.line_edit.value or None
        if self.reference.value is None:
            return Protocol(niqe_model=niqe_model)
        names, fit = [box.name for box in self.metrics if box.value], self.fit.value
        data_range = self.data_range.value or None
        return Protocol(names, data_range, fit == "mean matched", self.grey_ssim.value, fit == "affine fit", niqe_model)

    def export(self, path: Path) -> None:
        write_table(path, self.table.rows)
        self.say(f"Saved {path}.")

    def _measure(self) -> None:
        images = [(layer.name, data_of(layer), guessed_axes(layer)) for layer in self.chosen_layers()]
        reference, protocol = self.reference_data(), self.protocol()

        def job() -> Job[list[Row]]:
            from ..metrics.evaluate import Scorer

            rows: list[Row] = []
            for number, (name, image, axes) in enumerate(images):
                try:
                    scores = yield from within(Scorer(image, reference, protocol, axes).scores(), number, len(images))
                except LowlightError as error:
                    raise LowlightError(f"{name}: {error}") from error
                planes = {"all": scores, **scores.planes} if len(scores.planes) > 1 else {"": scores}
                rows += [{"layer": name} | ({"plane": plane} if plane else {}) | row for plane, row in planes.items()]
            return rows

        def show(rows: list[Row]) -> None:
            self.table.show_rows(rows)
            self.update_buttons()
            ranges = ", ".join(f"{value:g}" for value in np.atleast_1d(rows[0]["data_range"]))
            self.say(f"Protocol: {rows[0]['protocol']}. Data range: {ranges}.")

        self.start(job, show)

    def _map(self, kind: str) -> None:
        source, reference, protocol = self.chosen_layers()[0], self.reference_data(), self.protocol()
        image, axes = data_of(source), guessed_axes(source)

        def job() -> Job[tuple[Any, float]]:
            from ..metrics.evaluate import Scorer

            scorer = Scorer(image, reference, protocol, axes)
            return (yield from scorer.maps(kind)), 1 if kind == "ssim" else max(scorer.data_ranges) / 4

        def add(outcome: tuple[Any, float]) -> None:
            name = f"{'SSIM' if kind == 'ssim' else 'error'} ({protocol.label([kind])})"
            style = {
                "colormap": "viridis" if kind == "ssim" else "magma",
                "contrast_limits": (0, outcome[1]),
                "rgb": False,
            }
            add_result(self.viewer, source, outcome[0], name, {}, **style)

        self.start(job, add)

    def _ask(self) -> None:
        path, _ = QFileDialog.getSaveFileName(self.native, "Export the table", "scores.csv", "CSV (*.csv)")
        if not path:
            return
        target = user_path(path)
        if not target.suffix and (target := target.with_suffix(".csv")).exists():  # the dialog asked about another name
            raise LowlightError(f"{target} exists already; choose it by its full name to replace it.")
        self.export(target)
