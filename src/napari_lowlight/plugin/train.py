"""The Train panel."""

import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from magicgui.widgets import FloatSpinBox, LineEdit, SpinBox

from ..arrays.levels import Levels
from ..comparison.sheet import contact_sheet, to_display
from ..errors import LowlightError
from ..models.catalog import BUNDLED, SUFFIX, checkpoints_of, list_models, user_folder
from ..options import help_of
from ..progress import Job, Progress
from ..training.config import CONFIGS, make_config
from .controls import DEVICES
from .geometry import beside_the_data, look_at
from .layers import TemporaryLayer, selected_images
from .panel import Panel, button, choice, form, row
from .plots import Curves
from .settings_panel import models_changed
from .training_inputs import SELF_SUPERVISED, TrainingInputs

if TYPE_CHECKING:
    from ..models.store import Model

_RECIPE_HELP = (
    "supervised fine-tunes the default network on pairs, and so do rfr-cl and rfr-sd theirs. "
    "udcl needs no pairs, and self-supervised only noisy images."
)
_ADAPT_HELP = "Teach fluorescence the noise of the selected layers, in about a minute and without references."


class TrainWidget(Panel):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__(viewer)
        inputs = self.inputs = TrainingInputs(self)
        self.source, self.low_folder, self.normal_folder, self.low_layer, self.normal_layer = inputs.controls
        self.pairing, self.pairs = inputs.note, inputs.pairs
        self.recipe = choice("recipe", list(CONFIGS), _RECIPE_HELP)
        self.minutes = FloatSpinBox(name="minutes", value=1, min=0.01, max=1e5, tooltip="How long to train.")
        self.model_name = LineEdit(name="model_name", label="save as", value="my-model", tooltip="Its name in Enhance.")
        starts = "The model to fine-tune. auto takes the bundled one that fits."
        self.init = choice("init", lambda _: ["auto", *list_models(), "scratch"], starts, label="start from")
        self.vgg = choice("vgg", ["vgg19", "vgg16"], "udcl downloads this network for its loss.", label="VGG")
        self.seed = SpinBox(name="seed", max=10**6, tooltip="The seed of every random choice.")
        self.device = choice("device", DEVICES, help_of("device"))
        self.adapt_button = button("Adapt to the selected layer", _ADAPT_HELP, self.guarded(self._adapt))
        self.start_button = button("Start", "Begin a new run.", self.guarded(lambda: self._train(resume=False)))
        self.stop_button = button("Stop", "End now, and keep the model so far.", lambda: self._stop.set())
        self.resume_button = button(
            "Resume", "Go on with a stopped run.", self.guarded(lambda: self._train(resume=True))
        )
        self.curves = Curves()
        self.lay_out(
            self.adapt_button,
            form(self.recipe, *inputs.controls, self.minutes, self.model_name),
            self.pairing,
            self.pairs,
            row(self.start_button, self.stop_button, self.resume_button),
            self.progress_bar,
            self.message,
            self.curves.native,
            self.fold("More settings", form(self.init, self.vgg, self.seed, self.device)),
        )
        self.preview = TemporaryLayer(self.viewer)
        self._stop, self._captions, self._placement = threading.Event(), ("",) * 3, dict[str, Any]()
        inputs.surveyed.connect(self.update_buttons)
        for control in (*inputs.controls, self.init):
            control.changed.connect(self._survey)
        self.recipe.changed.connect(self._on_recipe)
        self.model_name.changed.connect(self.update_buttons)
        self.listen([models_changed], self.init.reset_choices)
        self.listen([self.viewer.layers.events], self._on_layer_event)
        self._on_recipe()

    @property
    def output(self) -> Path:
        return user_folder() / f"{self.model_name.value.strip()}{SUFFIX}"

    def update_buttons(self) -> None:
        super().update_buttons()
        self.stop_button.enabled, self.adapt_button.enabled = self.worker.busy, not self.worker.busy
        self.start_button.enabled = self.inputs.ready and not self.worker.busy
        self.resume_button.enabled = self.start_button.enabled and bool(checkpoints_of(self.output))

    def _on_recipe(self) -> None:
        self.minutes.value = make_config(self.recipe.value).minutes or self.minutes.value
        self.vgg.visible = self.recipe.value == "udcl"
        self._survey()

    def _on_layer_event(self, event: Any) -> None:
        if event.type in ("data", "name") and any(layer in self.low_layer.choices for layer in event.sources):
            self._survey()

    def _survey(self) -> None:
        self.inputs.survey(self.recipe.value, self.init.value)

    def _adapt(self) -> None:
        if not (layers := selected_images(self.viewer)):
            raise LowlightError("Select the noisy layer in the layer list.")
        self.inputs.take(layers)
        self.recipe.value, self.init.value = SELF_SUPERVISED, "auto"
        self._survey()
        self._train(resume=False)

    def _train(self, resume: bool) -> None:
        name, recipe = self.model_name.value.strip(), self.recipe.value
        if not re.fullmatch(r"\w[\w .-]*", name) or name in (*BUNDLED, "auto", "scratch"):
            raise LowlightError(f"{name!r} cannot name a model; use letters, digits and hyphens, and no bundled name.")
        (low, normal), words = self.inputs.images(recipe), self.inputs.words
        self._stop = threading.Event()
        self._captions = ("noisy", "starting model", "adapted") if normal is None else (words[0], "result", words[1])
        options: dict[str, Any] = {control.name: control.value for control in (self.minutes, self.seed, self.device)}
        options |= {"recipe": recipe, "output": self.output, "resume": resume, "stop": self._stop}
        options |= {"init": None if self.init.value == "auto" else self.init.value}
        options |= {"vgg": self.vgg.value} if recipe == "udcl" else {}
        if not resume:
            self.curves.clear()
        self.preview.remove()

        def job() -> Job["Model"]:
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
            self._show_preview(event.preview)
        if event.seconds_left is not None:
            minutes, seconds = divmod(round(event.seconds_left), 60)
            self.say(f"{event.message}, {minutes}:{seconds:02} left")

    def _show_preview(self, side_by_side: np.ndarray) -> None:
        parts = np.array_split(side_by_side, len(self._captions), 1)
        sheet = contact_sheet(
            [(to_display(part, Levels(0, 1)), text) for part, text in zip(parts, self._captions, strict=True)]
        )
        if is_new := not self.preview.present:
            self._placement = beside_the_data(self.viewer, len(sheet))
        self.preview.show(sheet, name="training", rgb=True, **self._placement)
        if is_new:
            look_at(self.viewer, self.preview.layer)

    def _finish(self, model: "Model") -> None:
        models_changed.emit()
        path = model.path or self.output
        self.say(f"{model.card.summary} Choose {path.stem} in Enhance; its file is {path}.")
