"""The Enhance panel."""

from contextlib import suppress
from typing import Any

import napari
from magicgui.widgets import CheckBox, FileEdit, FloatSlider
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from ..arrays.axes import Layout
from ..arrays.pyramids import finest
from ..errors import LowlightError
from ..options import COMPRESS_HELP, KEEP_DTYPE_HELP, Options
from ..progress import Job, Progress
from .layer_io import FILE_KEY, with_history
from .layers import add_result, data_of, field_of_view, guessed_axes, layout_of, style_of
from .panel import FOLDER, button, form, row
from .preview import PreviewLayer
from .settings_panel import SettingsPanel

_SETTLE_MILLISECONDS = 80


class EnhanceWidget(SettingsPanel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        self.preview = CheckBox(name="preview", text="live preview", tooltip="Enhance what is on screen as you adjust.")
        self.wipe = FloatSlider(
            name="wipe", min=0, max=1, step=0.01, tooltip="Show the input to the left of this line."
        )
        self.copy_button = button("Copy as Python", "Copy the call that gives this result.", self.guarded(self._copy))
        self.folder = FileEdit(
            name="folder", mode=FOLDER, tooltip="A folder of images and videos, with its subfolders."
        )
        self.output = FileEdit(name="output", mode=FOLDER, tooltip="Where the results go.")
        self.overwrite = CheckBox(
            name="overwrite", text="overwrite", tooltip="Also replace files that no batch made from the same source."
        )
        self.keep_dtype = CheckBox(name="keep_dtype", text="keep the input's dtype", tooltip=KEEP_DTYPE_HELP)
        self.compress = CheckBox(name="compress", text="compress", tooltip=COMPRESS_HELP)
        self.batch_button = button("Enhance folder", "Run it again to resume.", self.guarded(self._run_folder))
        self.lay_out(
            self.main,
            self.chosen,
            form(self.preview, self.wipe),
            row(self.run_button, self.cancel_button, self.copy_button),
            self.progress_bar,
            self.message,
            self.fold("More settings", self.advanced),
            self.fold(
                "Batch",
                form(self.folder, self.output, self.overwrite, self.keep_dtype, self.compress),
                self.batch_button,
            ),
        )
        self.preview_layer = PreviewLayer(viewer)
        self._preview_declined = self._awaiting_picture = self._slid_meanwhile = False
        self._view: Any = None
        self._plan: Any = None
        self._limits: Any = None
        self._moved = QTimer(self.native, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._moved.timeout.connect(self._follow_view)
        camera, dims = viewer.scene.camera.events, viewer.dims.events
        self.listen(
            [camera.zoom, camera.center, viewer.canvas.events.size, dims.point, dims.order, dims.ndisplay],
            self._on_view,
        )
        self.listen([viewer.layers.events.removed], self._on_layer_removed)
        self.side_worker.progressed.connect(self._on_draft)
        self.preview.changed.connect(self._on_preview)
        self.preview.native.clicked.connect(lambda on: setattr(self, "_preview_declined", not on))
        self.wipe.changed.connect(self.preview_layer.draw)
        for slider in (self.brightness, self.shadows, self.strength, self.wipe):
            slider.changed.connect(self._offer_preview)
        self.connect_controls()

    def run(self) -> None:
        source, options = self.layer.value, self.layer_options()
        data, call = data_of(source), self.as_python()

        def job() -> Job[tuple[Any, Any, str, str]]:
            from ..engine.api import render
            from ..engine.plan import make_plan
            from ..engine.preview import display_limits

            plan = make_plan(data, options)
            (result,) = yield from render(plan, data)
            return result, display_limits(plan, data), plan.model.name, plan.record()

        def add(outcome: tuple[Any, Any, str, str]) -> None:
            result, limits, model, history = outcome
            self.preview.value = False
            record = {"lowlight": dict(options) | {"model": model, "source": source.name, "python": call}}
            record[FILE_KEY] = with_history(source.metadata.get(FILE_KEY, {}), history)
            added = add_result(self.viewer, source, result, "enhanced", record, **style_of(source, limits))
            self.say(f"Added {added.name}.")

        self.start(job, add)

    def as_python(self) -> str:
        layer, options = self.layer.value, self.layer_options()
        if layer is None:
            raise LowlightError("There is no layer to write the call for.")
        if options.axes == Layout.of(finest(data_of(layer))).axes:
            options = options.replace(axes=None)
        arguments = "".join(f", {name}={value!r}" for name, value in options.changed().items())
        image = f"viewer.layers[{layer.name!r}].data"
        return f"import napari_lowlight\n\nresult = napari_lowlight.enhance({image}{arguments})"

    def inspect(self, options: Options) -> None:
        self._awaiting_picture = False
        if not self.preview.value:
            super().inspect(options)
            return
        try:
            _, _, index, box, level = self._view = self._current_view(options)
        except LowlightError as error:
            self.preview_layer.remove()
            self.say(f"No preview. {error}")
            super().inspect(options)
            return

        def job(previewer: Any) -> Job[Any]:
            from ..engine.preview import View

            self._plan, self._limits = previewer.plan(options), previewer.limits(options)
            return previewer.refine(options, View(index, box, level))

        self._awaiting_picture, self._slid_meanwhile = True, False
        self.side_worker.start(self.with_previewer(job), self._draw)

    def update_buttons(self) -> None:
        super().update_buttons()
        self.batch_button.enabled = not self.worker.busy

    def _current_view(self, options: Options) -> tuple[Any, ...]:
        source = self.layer.value
        level = int(source.data_level)
        return (
            source,
            layout_of(source, options.axes, level),
            *field_of_view(self.viewer, source, options.axes, level),
            level,
        )

    def _draw(self, rendering: Any) -> None:
        source, layout, index, _, level = self._view
        self.show_model(self._plan)
        self.preview_layer.update(source, layout, index, level, rendering, self._limits)
        self.preview_layer.draw(self.wipe.value)
        self._awaiting_picture = False
        if self._slid_meanwhile:
            self.check()

    def _on_slider(self) -> None:
        """If each move cancelled the last, a drag would show nothing until it ended."""
        self._slid_meanwhile = self._awaiting_picture and self.side_worker.busy
        if not self._slid_meanwhile:
            self.check()

    def _on_draft(self, event: Progress) -> None:
        if rendering := getattr(event, "rendering", None):
            self._draw(rendering)

    def _on_view(self, _event: object = None) -> None:
        if self.preview.value:
            self._moved.start()

    def _follow_view(self) -> None:
        with suppress(LowlightError):
            showing = self.preview_layer.present or self.side_worker.busy
            if self.problem or (showing and self._current_view(self.layer_options()) == self._view):
                return
        self.check()

    def _offer_preview(self) -> None:
        if not self._preview_declined and not self.worker.busy:
            self.preview.value = True

    def _on_preview(self, on: bool) -> None:
        if not on:
            self.preview_layer.remove()
        self.check()

    def _on_removal(self) -> None:
        super()._on_removal()
        self.preview.value = False

    def _on_layer_removed(self, event: Any) -> None:
        if self.preview_layer.layer is not None and not self.preview_layer.present:
            self.preview.value = False

    def _on_data(self, _event: object = None) -> None:
        # Not at once: napari may be in the middle of removing layers.
        stale, self.preview_layer.layer = self.preview_layer.layer, None
        if stale is not None:
            QTimer.singleShot(0, lambda: stale in self.viewer.layers and self.viewer.layers.remove(stale))
        self.preview_layer.remove()
        super()._on_data()

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.as_python())
        self.say("Copied. Paste it into napari's console.")

    def _run_folder(self) -> None:
        folder, output, overwrite = self.folder.line_edit.value, self.output.line_edit.value, self.overwrite.value
        if not (folder and output):
            raise LowlightError("Choose a folder of images and a folder for the results.")
        options, layer = self.control_options(), self.layer.value
        keep_dtype, compress = self.keep_dtype.value, self.compress.value
        if layer is not None and options.axes == guessed_axes(layer):  # the guess was about the layer, not the files
            options = options.replace(axes=None)

        def job() -> Job[Any]:
            from ..batch.enhance import batch_job

            return batch_job(folder, output, options, overwrite=overwrite, keep_dtype=keep_dtype, compress=compress)

        self.start(job, lambda report: (self.say if report.complete else self.complain)(str(report)))
