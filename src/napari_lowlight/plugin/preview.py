"""The preview's controller. It compares what the viewer wants with what was last asked for, and redoes the rest."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from ..arrays.levels import Levels
from ..errors import LowlightError
from ..options import Options
from ..progress import Job, Progress
from .geometry import box_in_view, plane_in_view
from .inspector import Finding, Inspected, Inspector, inspect, state_of
from .layers import results_of
from .preview_layer import PreviewLayer, Sight
from .source import Source
from .worker import Worker

if TYPE_CHECKING:
    from ..engine.preview import Rendering

_THROTTLE_MILLISECONDS, _WATCH_MILLISECONDS = 10, 400


class _Target(NamedTuple):
    source: Source
    sight: Sight
    state: tuple[object, ...]

    @property
    def key(self) -> tuple[object, ...]:
        source = self.source
        return id(source.layer), id(source.picture.data), source.evident_model, self.sight, self.state


@dataclass(frozen=True)
class _Drawn(Progress):
    pictures: Sequence[tuple[_Target, "Rendering", Levels | None]] = ()


class PreviewController(QObject):
    """Even while it draws nothing, it says what Run would do."""

    inspected = Signal(object)  # a `Finding` for each layer
    hindered = Signal(str)  # why there is no picture, or "" once there can be one
    overruled = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._inspector = viewer, Inspector()
        self.worker = Worker(parent)
        self.worker.progressed.connect(self._on_progress)
        self.worker.ended.connect(self._on_end)
        self.layers: dict[Image, PreviewLayer] = {}
        self._wanted: Sequence[Image] = ()
        self._options: Options | None = None
        self._asked: tuple[list[tuple[object, ...]], Options] | None = None
        self._targets: list[_Target] = []
        self._drawing = self._awaiting_picture = False
        self._wipe, self._hindrance = 0.0, ""
        self._timer = QTimer(self, singleShot=True, interval=_THROTTLE_MILLISECONDS)
        self._watch = QTimer(self, interval=_WATCH_MILLISECONDS)
        self._timer.timeout.connect(self._refresh)
        self._watch.timeout.connect(self._refresh)

    def show(self, layers: Sequence[Image], options: Options | None, again: bool = False) -> None:
        """Without options nothing can be shown. `again` redoes even the same request."""
        self._wanted, self._options = layers, options
        if again:
            self._asked = None
            self.worker.cancel()
        self.refresh()

    def set_drawing(self, on: bool) -> None:
        self._drawing = on
        (self._watch.start if on else self._watch.stop)()
        if not on:
            self._keep_only([])
        self.refresh()

    def set_wipe(self, wipe: float) -> None:
        self._wipe = wipe
        self.refresh()

    def refresh(self, _event: object = None) -> None:
        """Not at once: napari may be in the middle of changing its layers."""
        if not self._timer.isActive():
            self._timer.start()

    def _refresh(self) -> None:
        if any(preview.overruled for preview in self.layers.values()):
            self.overruled.emit()
        targets, options = self._targets_now(), self._options
        self._draw(targets)
        if options is None or (not targets and self._wanted):
            self._asked = None
            self.worker.cancel()
            return
        asked = [target.key for target in targets], options
        if self._asked == asked:
            return
        # If each move of a slider cancelled the last, a drag would show nothing until it ended.
        if self._awaiting_picture and self._asked and self._asked[0] == asked[0]:
            return
        self._asked, self._targets, cancelled = asked, targets, threading.Event()  # these keep the ids in use
        self._awaiting_picture = any(target.sight.box for target in targets)
        self.worker.start(lambda: self._job(targets, options, cancelled), lambda _: None, cancelled)

    def _targets_now(self) -> list[_Target]:
        layers = [layer for layer in self._wanted if layer in self._viewer.layers] if self._options else []
        seen = [layer for layer in layers if self._is_seen(layer)] or layers
        targets, hindrance = [], ""
        for layer in layers:
            source, level = Source.of(layer), int(layer.data_level)
            try:
                layout = source.layout(level)
            except LowlightError:  # the panel says why
                return []
            sight = Sight(layout, level, plane_in_view(self._viewer, layer, layout, level), None)
            try:
                if self._drawing and layer in seen:
                    sight = self._enough(layer, replace(sight, box=box_in_view(self._viewer, layer, layout, level)))
            except LowlightError as error:
                hindrance = f"No preview. {error}"
            targets.append(_Target(source, sight, state_of(source, sight.index, level)))
        if hindrance != self._hindrance:
            self._hindrance = hindrance
            self.hindered.emit(hindrance)
        return targets

    def _is_seen(self, layer: Image) -> bool:
        """A channel that the user has hidden stays hidden."""
        return layer in self.layers or any(shown.visible for shown in (layer, *results_of(self._viewer, layer)))

    def _enough(self, layer: Image, sight: Sight) -> Sight:
        """Zooming into a finished picture needs no new one."""
        preview, asked = self.layers.get(layer), [at.sight for at in self._targets if at.source.layer is layer]
        if not (preview and preview.is_exact and asked == [preview.sight] and asked[0].contains(sight)):
            return sight
        return asked[0] if self._asked and self._asked[1] == self._options else sight

    def _job(self, targets: list[_Target], options: Options, cancelled: threading.Event) -> Job[None]:
        from ..engine.preview import Interruptible, View, can_be_exact, draft_step
        from ..models.store import load_model

        if not targets and options.model != "auto":  # Batch needs no layer
            yield Inspected(0, 1, findings=[Finding(None, "", load_model(options.model).linear, None, {})])
            return
        self._inspector.keep_only([target.source for target in targets])
        findings, work = [], []
        for target in targets:
            source, sight = target.source, target.sight
            previewer, own = self._inspector.previewer(source, target.state), options.replace(axes=source.axes)
            findings.append(inspect(previewer, source, own, sight.index, sight.level))
            if sight.box:
                work.append((target, previewer, own, View(sight.index, sight.box, sight.level), findings[-1].limits))
        yield Inspected(0, 1, findings=findings)
        drafts = []
        with Interruptible(cancelled.is_set):
            for target, previewer, own, view, limits in work:
                drafts.append((target, (yield from previewer.render(own, view, draft_step(view, len(work)))), limits))
            yield _Drawn(0, 1, pictures=drafts)  # together, so that the channels never show different planes
            for (target, previewer, own, view, limits), (_, draft, _) in zip(work, drafts, strict=True):
                if draft.step > 1 and can_be_exact(view):
                    yield _Drawn(0, 1, pictures=[(target, (yield from previewer.render(own, view)), limits)])

    def _on_progress(self, event: Progress) -> None:
        if isinstance(event, Inspected):
            self.inspected.emit(event.findings)
        elif isinstance(event, _Drawn):
            now = {target.source.layer: target for target in self._targets_now()}
            for target, rendering, limits in event.pictures:
                layer = target.source.layer
                if (
                    layer in now
                    and now[layer].sight.box
                    and now[layer].source.picture.data is target.source.picture.data
                ):
                    preview = self.layers.setdefault(layer, PreviewLayer(self._viewer, layer))
                    preview.update(target.sight, rendering, limits)
            self._awaiting_picture = False
            self._refresh()

    def _on_end(self, _cancelled: bool) -> None:
        self._awaiting_picture = False
        self.refresh()

    def _draw(self, targets: list[_Target]) -> None:
        drawn = [target for target in targets if target.sight.box]
        self._keep_only([target.source.layer for target in drawn])
        for source, sight, _ in drawn:
            if preview := self.layers.get(source.layer):
                preview.draw(source, sight, self._wipe, "preview" if len(drawn) == 1 else f"{source.name} preview")

    def _keep_only(self, layers: list[Image]) -> None:
        for layer in [layer for layer in self.layers if layer not in layers]:
            self.layers.pop(layer).remove()
