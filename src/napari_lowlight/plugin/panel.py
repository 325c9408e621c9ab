"""What all panels share: a worker, a progress bar, a message line and layer choices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

# Some versions import xarray. If a job's thread did that, napari could find it half made while it adds a layer.
import dask.array  # noqa: F401
from magicgui.types import FileDialogMode
from magicgui.widgets import ComboBox, Container, FileEdit, Label, ProgressBar, PushButton, Widget
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QColor, QPalette
from qtpy.QtWidgets import QComboBox, QLabel, QScrollArea, QSizePolicy, QVBoxLayout, QWidget
from superqt import QCollapsible

from ..errors import LowlightError
from ..progress import Job, Progress
from .layers import image_layers
from .worker import Worker

FOLDER = FileDialogMode.EXISTING_DIRECTORY
_LABEL_WIDTH = 84
GREY, _PROBLEM_COLOUR = "#8a8f98", "#e5534b"  # readable on the dark and the light theme


# A panel that the garbage collector took, in whatever thread, would leave Qt calling emptied slots, which crashes.
_undeleted: dict[int, "Panel"] = {}


class _RemovalWatcher(QObject):
    """When its dock is closed, napari does not delete a panel but only takes its parent away."""

    def __init__(self, widget: QObject, removed: Callable[[], object]) -> None:
        super().__init__(widget)
        self._removed = removed
        self._soon = QTimer(self, singleShot=True)  # since it may be on its way to another parent
        self._soon.timeout.connect(self._delete_if_orphaned)
        widget.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None:
            self._soon.start()
        return False

    def _delete_if_orphaned(self) -> None:
        if self.parent().parent() is None:
            self._removed()
            self.parent().deleteLater()


class Panel(Container):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        # napari hands plugins a proxy, through which no layer is ever the same object twice.
        self.viewer = viewer = getattr(viewer, "__wrapped__", viewer)
        self._connections: list[tuple[Any, Callable[..., object]]] = []
        _undeleted[id(self)] = self
        self.native.destroyed.connect(partial(_forget, id(self)))
        self.message = text_label("message")
        self.progress_bar = ProgressBar(name="progress_bar", max=1000, visible=False)
        self.cancel_button = button("Cancel", "Stop the work in progress.", lambda: self.worker.cancel())
        self.cancel_button.enabled = False
        self.worker = Worker(self.native)
        self.worker.progressed.connect(self._on_progress)
        self.worker.failed.connect(self.complain)
        self.worker.ended.connect(self._on_end)
        events = viewer.layers.events
        self.listen([events.inserted, events.removed, events.moved, events.renamed], self._on_layers)
        self._removal = _RemovalWatcher(self.native, self._on_removal)

    def listen(self, emitters: Sequence[Any], method: Callable[..., object]) -> None:
        """Connect to napari's events for as long as the panel exists."""
        for emitter in emitters:
            emitter.connect(method)
            self._connections.append((emitter, method))

    def stop_listening(self) -> None:
        while self._connections:
            emitter, method = self._connections.pop()
            emitter.disconnect(method)

    def lay_out(self, *rows: Widget | QCollapsible | Any) -> None:
        """Stack magicgui and plain Qt rows in an area that scrolls when the dock is short."""
        body = QWidget()
        column = QVBoxLayout(body)
        column.setContentsMargins(6, 4, 6, 4)
        self.extend(row for row in rows if isinstance(row, Widget))
        for row in rows:
            column.addWidget(row.native if isinstance(row, Widget) else row)
        column.addStretch()
        area = QScrollArea(widgetResizable=True, minimumWidth=330, minimumHeight=240)
        area.setFrameShape(QScrollArea.Shape.NoFrame)
        area.setWidget(body)
        self.native.layout().addWidget(area)

    def fold(self, title: str, *rows: Widget | Any) -> QCollapsible:
        folded = QCollapsible(title)
        palette = folded.palette()
        palette.setColor(QPalette.ColorRole.WindowText, QColor(GREY))  # the arrows are drawn in it
        folded.setPalette(palette)
        folded.setCollapsedIcon("►")
        folded.setExpandedIcon("▼")
        folded.layout().setContentsMargins(0, 0, 0, 0)
        folded.content().layout().setContentsMargins(0, 0, 0, 0)
        folded.setDuration(0)
        for row in rows:
            folded.addWidget(row.native if isinstance(row, Widget) else row)
        folded.rows = rows  # keeps the magicgui side of each row alive
        return folded

    def layer_choices(self, _: object = None) -> list[tuple[str, Image]]:
        return [(layer.name, layer) for layer in image_layers(self.viewer)]

    def start(self, make_job: Callable[[], Job[Any]], on_result: Callable[[Any], object]) -> None:
        if self.worker.busy:  # a double click
            return
        self.say("")
        self.progress_bar.value = 0
        self.worker.start(make_job, on_result)
        self.update_buttons()

    def guarded(self, action: Callable[[], object]) -> Callable[[], None]:
        """An action whose problems show in the panel."""

        def attempt() -> None:
            try:
                action()
            except LowlightError as error:
                self.complain(str(error))

        return attempt

    def say(self, text: str) -> None:
        self.message.native.setStyleSheet("")
        self.message.value = text

    def complain(self, text: str) -> None:
        self.message.native.setStyleSheet(f"color: {_PROBLEM_COLOUR}")
        self.message.value = text

    def update_buttons(self) -> None:
        self.cancel_button.enabled = self.progress_bar.visible = self.worker.busy

    def _on_removal(self) -> None:
        self.worker.cancel()
        self.stop_listening()

    def _on_layers(self, _event: object = None) -> None:
        self.reset_choices()

    def _on_progress(self, event: Progress) -> None:
        self.progress_bar.value = min(1000, int(1000 * event.done / event.total))
        if event.message:
            self.say(event.message)

    def _on_end(self, cancelled: bool) -> None:
        self.say("Cancelled." if cancelled else "")
        self.update_buttons()


def _forget(panel_id: int, *_: object) -> None:
    _undeleted.pop(panel_id).stop_listening()


def text_label(name: str) -> Label:
    label = Label(name=name)
    label.native.setTextFormat(Qt.TextFormat.PlainText)  # names of layers and files are not markup
    label.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
    return label


def button(text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
    push = PushButton(text=text, name=text.lower().replace(" ", "_").rstrip("…"), tooltip=tooltip)
    push.clicked.connect(lambda *_: action())
    return push


class _SteadyComboBox(ComboBox):
    """magicgui drops the choice when its layer is renamed, and is silent when the list runs empty."""

    def reset_choices(self, *_: Any) -> None:
        before = self.value
        with self.changed.blocked():
            super().reset_choices()
            if before in self.choices:
                self.value = before
        if self.value != before:
            self.changed.emit(self.value)


def choice(name: str, choices: Any, tooltip: str, **options: Any) -> ComboBox:
    box = _SteadyComboBox(name=name, choices=choices, tooltip=tooltip, **options)
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)  # long names
    box.native.setMinimumContentsLength(8)
    return box


def form(*widgets: Widget) -> Container:
    rows = Container(widgets=widgets)
    rows.margins = (0, 0, 0, 0)
    for label in rows.native.findChildren(QLabel):
        label.setFixedWidth(_LABEL_WIDTH)
    for widget in widgets:
        if isinstance(widget, FileEdit):  # magicgui's own sizes do not fit a narrow dock
            widget.choose_btn.text, widget.line_edit.min_width, widget.min_width = "…", 60, 100
    return rows


def row(*widgets: Widget) -> Container:
    line = Container(widgets=widgets, layout="horizontal", labels=False)
    line.margins = (0, 0, 0, 0)
    return line
