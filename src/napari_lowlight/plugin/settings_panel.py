"""What Enhance and Decompose share: the layers to work on, the options, and the check that comes before Run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.events import Event
from psygnal import SignalInstance

from ..arrays.axes import Layout
from ..errors import LowlightError, listed
from ..options import Options
from .axes import TOLD_AXES, axes_of
from .controls import OptionControls
from .inspector import Finding
from .layers import select, selected_images
from .panel import Panel, button, choice, form, text_label
from .preview import PreviewController
from .source import Source

models_changed = SignalInstance(())
_MAIN = ("model", "exposure", "shadows", "strength")
_RESHAPING_EVENTS = ("data", "axis_labels", "units", "name")


class SettingsPanel(Panel):
    takes_several = True

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.layer = choice("layer", self.layer_choices, "It follows the selection in the layer list.")
        self.others = text_label("others")
        self.controls = OptionControls()
        vars(self).update(self.controls.widgets)
        self._axes = self.controls.widgets["axes"]
        self.run_button = button("Run", "Work on the whole of each layer.", self.guarded(self.run))
        self.chosen = text_label("chosen")
        self.main = form(self.layer), self.others, form(*self.controls.of(*_MAIN)), self.chosen
        self.advanced = form(*self.controls.of(*(name for name in Options.model_fields if name not in _MAIN)))
        self.layers: list[Image] = []
        self._selected = selected_images(self.viewer)
        self.findings: Sequence[Finding] = ()
        self.problem, self._follows = "", True
        self.previews = PreviewController(self.viewer, self.native)
        self.side_worker = self.previews.worker  # which must not wait for a run
        self.side_worker.failed.connect(self._set_problem)
        self.previews.inspected.connect(self._show_findings)
        self.previews.hindered.connect(self.say)

    def connect_controls(self) -> None:
        """Call this once the subclass has its own controls."""
        self.layer.changed.connect(self._on_layer_chosen)
        self._axes.changed.connect(self._tell_axes, priority=1)
        self.controls.changed.connect(self.check)
        self.controls.slid.connect(lambda: self.check(again=False))
        viewer, camera = self.viewer, self.viewer.scene.camera.events
        self.listen([models_changed], self._on_models)
        self.listen([viewer.layers.selection.events.changed], self._on_selection)
        self.listen([viewer.layers.events], self._on_layer_event)
        self.listen([camera.zoom, camera.center, viewer.canvas.events.size, viewer.dims.events], self._on_view)
        self._take(self._selected or self.layer.choices[-1:])

    def run(self) -> None:
        raise NotImplementedError

    def sources(self) -> list[Source]:
        if not self.layers:
            raise LowlightError("Open an image to begin, such as File > Open Sample > Low Light.")
        return [Source.of(layer) for layer in self.layers]

    def check(self, again: bool = True) -> None:
        """Find problems now. What needs the model or the pixels is checked in the background."""
        again, options = again or bool(self.problem), None
        try:
            wanted = self.controls.options()
            options = None if self.layers else wanted
            for source in self.sources():
                Layout.of(source.picture, (wanted.axes if source.layer is self.layers[0] else None) or source.axes)
                source.layout()
            options = wanted
        except LowlightError as error:
            self._set_problem(str(error))
        else:
            self._set_problem("")
        self.previews.show(self.layers, options, again)

    @contextmanager
    def keeping_its_layers(self) -> Iterator[None]:
        """While the panel itself selects what it has made."""
        self._follows = False
        try:
            yield
        finally:
            self._follows = True

    def update_buttons(self) -> None:
        super().update_buttons()
        self.run_button.enabled = not (self.worker.busy or self.problem)

    def _take(self, layers: Sequence[Image]) -> None:
        self.layers = list(layers if self.takes_several else layers[-1:])
        self.others.value = f"and {listed([layer.name for layer in self.layers[1:]])}"
        self.others.visible = len(self.layers) > 1
        with self.layer.changed.blocked(), self._axes.changed.blocked():
            if self.layers:
                self.layer.reset_choices()
                self.layer.value = self.layers[0]
            self._axes.value = axes_of(self.layers[0]) if self.layers else ""
        self.check()

    def _on_selection(self, _event: object = None) -> None:
        selected = selected_images(self.viewer)
        if selected and selected != self._selected:  # adding a preview takes the selection away for a moment
            self._selected = selected
            if self._follows:
                self._take(selected)

    def _on_layer_chosen(self, layer: Image | None) -> None:
        with self.keeping_its_layers():
            select(self.viewer, [] if layer is None else [layer])
        self._take([] if layer is None else [layer])

    def _on_layers(self, _event: object = None) -> None:
        with self.layer.changed.blocked():
            super()._on_layers()
            self.layer.reset_choices()
        left = [layer for layer in self.layers if layer in self.layer.choices]
        left = left or selected_images(self.viewer) or list(self.layer.choices[-1:])
        if left != self.layers:
            self._take(left)

    def _on_layer_event(self, event: Event) -> None:
        if event.type in _RESHAPING_EVENTS and any(
            source is layer for source in event.sources for layer in self.layers
        ):
            self._take(self.layers)
        self.previews.refresh()

    def _on_view(self, _event: object = None) -> None:
        self.previews.refresh()

    def _on_models(self) -> None:
        self.reset_choices()
        self.check()

    def _on_removal(self) -> None:
        super()._on_removal()
        self.previews.show([], None, again=True)

    def _tell_axes(self, text: str) -> None:
        """The layers keep what is typed, and so do other channels of the same shape."""
        for layer in self.layers:
            if layer.data.shape == self.layers[0].data.shape:
                layer.metadata[TOLD_AXES] = text.strip().upper()

    def _show_findings(self, findings: Sequence[Finding]) -> None:
        self.findings = findings
        if self.layers:
            self._set_problem("")  # the last one may have been with another plane
        self.chosen.value = "\n".join(dict.fromkeys(finding.description for finding in findings))
        self.controls.show_for({finding.measurement for finding in findings})
        self.controls.show_in_use(next((finding.in_use for finding in findings if finding.in_use), {}))

    def _set_problem(self, problem: str) -> None:
        if problem:
            self.chosen.value = ""
            self.complain(problem)
        elif self.problem:
            self.say("")
        self.problem = problem
        self.update_buttons()
