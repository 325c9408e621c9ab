"""The Train panel."""

import re
import threading
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import FileEdit, FloatSpinBox, LineEdit, SpinBox

from ..errors import LowlightError
from ..io.folders import find_images
from ..io.pairing import pair_folders
from ..io.paths import user_path
from ..models.catalog import BUNDLED, SUFFIX, checkpoints_of, list_models, user_folder
from ..options import help_of
from ..progress import Job, Progress
from ..training.config import CONFIGS, DEFAULT_MINUTES
from .layers import TemporaryLayer
from .panel import FOLDER, Panel, button, choice, form, row, text_label
from .plots import Curves
from .settings_panel import models_changed
from .source import Source
from .table import Table
from .worker import Worker

_RECIPE_HELP = "supervised fine-tunes the default network. rfr-cl and rfr-sd need pairs too; udcl needs none."


class TrainWidget(Panel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        self.source = choice("source", ["folders", "layers"], "Where the images come from.", label="images")
        self.low_folder = FileEdit(name="low_folder", label="dark", mode=FOLDER, tooltip="A folder of dark images.")
        self.normal_folder = FileEdit(name="normal_folder", label="well lit", mode=FOLDER, tooltip="Their references.")
        self.low_layer = choice("low_layer", self.layer_choices, "A dark image or stack.", label="dark")
        self.normal_layer = choice("normal_layer", self.layer_choices, "Its reference.", label="well lit")
        self.recipe = choice("recipe", list(CONFIGS), _RECIPE_HELP)
        self.minutes = FloatSpinBox(
            name="minutes", value=DEFAULT_MINUTES, min=0.01, max=1e5, tooltip="How long to train."
        )
        self.model_name = LineEdit(name="model_name", label="save as", value="my-model", tooltip="Its name in Enhance.")
        starts = "The model to fine-tune. auto takes the bundled one that fits."
        self.init = choice("init", lambda _: ["auto", *list_models(), "scratch"], starts, label="start from")
        self.vgg = choice("vgg", ["vgg19", "vgg16"], "udcl downloads this network for its loss.", label="VGG")
        self.seed = SpinBox(name="seed", max=10**6, tooltip="The seed of every random choice.")
        self.device = choice("device", ["auto", "cpu", "cuda", "mps"], help_of("device"))
        self.start_button = button("Start", "Begin a new run.", self.guarded(lambda: self._train(resume=False)))
        self.stop_button = button("Stop", "End now, and keep the model so far.", lambda: self._stop.set())
        self.resume_button = button(
            "Resume", "Go on with a stopped run.", self.guarded(lambda: self._train(resume=True))
        )
        self.pairing, self.pairs, self.curves = text_label("pairing"), Table(), Curves()
        inputs = self.low_folder, self.normal_folder, self.low_layer, self.normal_layer
        self.lay_out(
            form(self.source, *inputs, self.recipe, self.minutes, self.model_name),
            self.pairing,
            self.pairs,
            row(self.start_button, self.stop_button, self.resume_button),
            self.progress_bar,
            self.message,
            self.curves.native,
            self.fold("More settings", form(self.init, self.vgg, self.seed, self.device)),
        )
        self.preview = TemporaryLayer(self.viewer)
        self._stop, self._ready = threading.Event(), False
        self._pairer = Worker(self.native)
        self._pairer.failed.connect(self.complain)
        for control in (self.source, *inputs, self.recipe):
            control.changed.connect(self._pair)
        self.model_name.changed.connect(self.update_buttons)
        self.listen([models_changed], self.init.reset_choices)
        self._pair()

    @property
    def output(self) -> Path:
        return user_folder() / f"{self.model_name.value.strip()}{SUFFIX}"

    def update_buttons(self) -> None:
        super().update_buttons()
        self.stop_button.enabled = self.worker.busy
        self.start_button.enabled = self._ready and not self.worker.busy
        self.resume_button.enabled = self.start_button.enabled and bool(checkpoints_of(self.output))

    def _inputs(self) -> tuple[Any, Any]:
        if self.source.value == "folders":
            return user_path(self.low_folder.line_edit.value), user_path(self.normal_folder.line_edit.value)
        return Source.of(self.low_layer.value).picture, Source.of(self.normal_layer.value).picture

    def _pair(self) -> None:
        from_folders, paired = self.source.value == "folders", self.recipe.value != "udcl"
        self.low_folder.visible = self.normal_folder.visible = from_folders
        self.low_layer.visible = self.normal_layer.visible = not from_folders
        self._pairer.cancel()
        if not self.worker.busy:
            self.say("")
        low, normal = self.low_layer.value, self.normal_layer.value
        if from_folders:
            self._show_pairing(([], "Choose a folder of dark images and one of well-lit ones.", False))
            if self.low_folder.line_edit.value and self.normal_folder.line_edit.value:
                folders = self._inputs()
                self._pairer.start(lambda: _pair_folders(*folders, paired), self._show_pairing)
        elif low is None or normal is None or low is normal:
            self._show_pairing(([], "Choose two different layers.", False))
        elif paired and low.data.shape[: low.ndim] != normal.data.shape[: normal.ndim]:
            self._show_pairing(([], f"The layers differ in shape: {low.data.shape} and {normal.data.shape}.", False))
        else:
            note = "Planes are paired by position." if paired else "udcl needs no pairs."
            self._show_pairing(([(low.name, normal.name)], note, True))

    def _show_pairing(self, found: tuple[list[tuple[str, str]], str, bool]) -> None:
        names, self.pairing.value, self._ready = found
        self.pairs.show_rows([{"dark": low, "well lit": normal} for low, normal in names])
        self.pairs.setVisible(bool(names))
        self.update_buttons()

    def _train(self, resume: bool) -> None:
        name = self.model_name.value.strip()
        if not re.fullmatch(r"\w[\w .-]*", name) or name in (*BUNDLED, "auto", "scratch"):
            raise LowlightError(f"{name!r} cannot name a model; use letters, digits and hyphens, and no bundled name.")
        low, normal = self._inputs()
        self._stop = threading.Event()
        options: dict[str, Any] = {
            control.name: control.value for control in (self.recipe, self.minutes, self.seed, self.device)
        }
        options |= {"output": self.output, "resume": resume, "stop": self._stop}
        options |= {"init": None if self.init.value == "auto" else self.init.value}
        options |= {"vgg": self.vgg.value} if self.recipe.value == "udcl" else {}
        if not resume:
            self.curves.clear()

        def job() -> Job[Any]:
            from ..training.api import training_job

            return training_job(low, normal, **options)

        self.start(job, self._finish)

    def _on_progress(self, event: Any) -> None:
        super()._on_progress(event)
        if type(event) is Progress:
            return
        if event.losses:
            self.curves.add(self.curves.loss, event.step, sum(event.losses.values()))
        if event.psnr is not None:
            self.curves.add(self.curves.psnr, event.step, event.psnr)
            first = not self.preview.present
            self.preview.show(event.preview, name="training", rgb=True, contrast_limits=(0, 1))
            if first:
                self.viewer.fit_to_view()
        if event.seconds_left is not None:
            minutes, seconds = divmod(round(event.seconds_left), 60)
            self.say(f"{event.message}, {minutes}:{seconds:02} left")

    def _finish(self, model: Any) -> None:
        models_changed.emit()
        self.say(f"{model.card.summary} Choose {model.path.stem} in Enhance; its file is {model.path}.")


def _pair_folders(low: Path, normal: Path, paired: bool) -> Job[tuple[list[tuple[str, str]], str, bool]]:
    yield Progress(0, 1)
    if not paired:
        return (
            [],
            f"{len(find_images(low))} dark and {len(find_images(normal))} well-lit images, unpaired.",
            True,
        )
    pairing = pair_folders(low, normal)
    names = [(a.name, b.name) for a, b in pairing.pairs]
    try:
        return names, f"{len(pairing.complete())} pairs, matched by name.", True
    except LowlightError as error:
        return names, str(error), False
