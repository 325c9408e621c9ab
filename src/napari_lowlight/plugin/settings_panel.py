"""The controls that Enhance and Decompose share, and the check that comes before Run."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, FloatSlider, LineEdit, SpinBox
from psygnal import SignalInstance

from ..errors import LowlightError
from ..models.auto import Choice
from ..models.catalog import list_models
from ..options import Options, help_of
from ..progress import Job, Progress
from .layers import data_of, evident_model, guessed_axes, layout_of
from .panel import Panel, button, choice, form, text_label
from .worker import Worker

if TYPE_CHECKING:
    from ..engine.plan import RenderPlan

models_changed = SignalInstance(())
MANUAL = "slider"


class SettingsPanel(Panel):
    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.layer = choice("layer", self.layer_choices, "The image to work on.")
        self.model = choice("model", lambda _: ["auto", *list_models()], help_of("model"))
        self.exposure = choice("exposure", ["auto", "keep", MANUAL], help_of("exposure"))
        self.brightness = FloatSlider(
            name="brightness", value=0.45, min=0.05, max=0.9, step=0.01, tooltip="The wanted mean brightness."
        )
        self.auto_shadows = CheckBox(
            name="auto_shadows",
            text="automatic shadows",
            value=True,
            tooltip="Judge from the scene how much is needed.",
        )
        self.shadows = FloatSlider(name="shadows", value=0.5, min=0, max=1, step=0.01, tooltip=help_of("shadows"))
        self.strength = FloatSlider(name="strength", value=1, min=0, max=1, step=0.01, tooltip=help_of("strength"))
        self.axes = LineEdit(name="axes", tooltip=f"{help_of('axes')} Correct the guess if it is wrong.")
        self.neighbours = choice("neighbours", ["auto", "Z", "T", "none"], help_of("neighbours"))
        self.in_range = LineEdit(name="in_range", label="black, white", tooltip=help_of("in_range"))
        self.in_range.native.setPlaceholderText("auto")
        self.shared_gain = CheckBox(
            name="shared_gain", text="one gain for a stack", value=True, tooltip=help_of("shared_gain")
        )
        self.tile_size = SpinBox(name="tile_size", value=0, max=8192, step=128, tooltip=help_of("tile_size"))
        self.tile_size.native.setSpecialValueText("auto")
        self.device = choice("device", ["auto", "cpu", "cuda", "mps"], help_of("device"))
        self.run_button = button("Run", "Work on the whole layer.", self.guarded(self.run))
        self.main = form(
            self.layer, self.model, self.exposure, self.brightness, self.auto_shadows, self.shadows, self.strength
        )
        self.advanced = form(self.axes, self.neighbours, self.in_range, self.shared_gain, self.tile_size, self.device)
        self.chosen = text_label("chosen")
        self.problem = ""
        self.side_worker = Worker(self.native)  # checks and previews, which must not wait for a run
        self.side_worker.failed.connect(self._set_problem)
        self._watched: Any = None

    def connect_controls(self) -> None:
        """Call this once the subclass has its own controls."""
        self.layer.changed.connect(self._on_layer)
        self.brightness.changed.connect(lambda: setattr(self.exposure, "value", MANUAL))
        self.shadows.changed.connect(lambda: setattr(self.auto_shadows, "value", False))
        for control in (self.model, self.exposure, self.auto_shadows, *self.advanced):
            control.changed.connect(self.check)
        for slider in (self.brightness, self.shadows, self.strength):
            slider.changed.connect(self._on_slider)
        self.listen([models_changed], self._on_layers)
        if (active := self.viewer.layers.selection.active) in self.layer.choices:
            self.layer.value = active
        self._on_layer()

    def run(self) -> None:
        raise NotImplementedError

    def layer_options(self) -> Options:
        """For the chosen layer. The engine gets its bare array, so its units and its file are weighed here."""
        options = self.control_options()
        return options.replace(model=evident.model) if (evident := self._evident_model()) else options

    def _evident_model(self) -> Choice | None:
        return evident_model(self.layer.value) if self.model.value == "auto" and self.layer.value is not None else None

    def control_options(self) -> Options:
        in_range: Any = self.in_range.value.replace(",", " ").split()  # Options parses and checks it
        return Options(
            model=self.model.value,
            exposure=round(self.brightness.value, 2) if self.exposure.value == MANUAL else self.exposure.value,
            shadows="auto" if self.auto_shadows.value else round(self.shadows.value, 2),
            strength=round(self.strength.value, 2),
            axes=self.axes.value.strip().upper() or None,
            neighbours=self.neighbours.value,
            in_range=tuple(in_range) or None,
            shared_gain=self.shared_gain.value,
            tile_size=self.tile_size.value or None,
            device=self.device.value,
        )

    def check(self) -> None:
        """Find problems now. What needs the model or the pixels is checked in the background."""
        self.side_worker.cancel()
        try:
            if self.layer.value is None:
                raise LowlightError("Open an image to begin, such as File > Open Sample > Low Light.")
            options = self.layer_options()
            layout_of(self.layer.value, options.axes)
        except LowlightError as error:
            self._set_problem(str(error))
            return
        self._set_problem("")
        self.inspect(options)

    def inspect(self, options: Options) -> None:
        self.side_worker.start(self.with_previewer(lambda previewer: _checked(previewer, options)), self.show_model)

    def with_previewer(self, make_job: Callable[[Any], Job[Any]]) -> Callable[[], Job[Any]]:
        data, slot = data_of(self.layer.value), self._previewer_slot

        def job() -> Job[Any]:
            from ..engine.preview import Previewer

            if not slot:
                slot.append(Previewer(data))
            return make_job(slot[0])

        return job

    def update_buttons(self) -> None:
        super().update_buttons()
        self.run_button.enabled = not (self.worker.busy or self.problem)

    def _on_slider(self) -> None:
        self.check()

    def show_model(self, plan: "RenderPlan") -> None:
        evident = self._evident_model()
        self.chosen.value = (replace(plan, choice=evident) if evident else plan).describe()

    def _set_problem(self, problem: str) -> None:
        self.problem = problem
        if problem:
            self.chosen.value = ""
            self.complain(problem)
        else:
            self.say("")
        self.update_buttons()

    def _on_layer(self) -> None:
        if self._watched is not None:
            self._watched.events.data.disconnect(self._on_data)
        layer = self._watched = self.layer.value
        if layer is not None:
            layer.events.data.connect(self._on_data)
        with self.axes.changed.blocked():
            self.axes.value = "" if layer is None else guessed_axes(layer)
        self._on_data()

    def _on_data(self, _event: object = None) -> None:
        self._previewer_slot: list[Any] = []  # a new list, so a job in flight cannot refill it with the old image
        self.check()


def _checked(previewer: Any, options: Options) -> Job["RenderPlan"]:
    plan = previewer.plan(options)
    yield Progress(1, 1)
    return plan
