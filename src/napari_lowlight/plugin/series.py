"""The list from which the user chooses among the series of a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import CheckBox, Select

from ..io.acquisition import Acquisition
from ..progress import Job, Progress
from .geometry import look_at
from .layers import remove_layer
from .panel import Panel, text_label
from .provenance import FILE_KEY, RESULT_KEY

ReadSeries = Callable[[int], list[Any]]


class SeriesChooser(Panel):
    def __init__(self, viewer: napari.Viewer, path: Path, images: Acquisition, read: ReadSeries) -> None:
        super().__init__(viewer)
        self._path, self._read = path, read
        names = [(f"{number}: {name}" if name else str(number), number) for number, name in enumerate(images.names)]
        self.series = Select(name="series", choices=names, value=[0], tooltip="Click to open.")
        self.series.native.setSelectionMode(self.series.native.SelectionMode.SingleSelection)
        self.keep = CheckBox(name="keep", text="keep the open series too")
        heading = text_label("heading")
        heading.value = f"{path.name} holds {len(images)} series."
        self.lay_out(heading, self.series, self.keep, self.message)
        self.series.changed.connect(self._open)

    def _layers_by_series(self) -> list[tuple[int, Any]]:
        """Of this file. Results are not among them, and are never closed."""
        found = (
            (layer.metadata.get(FILE_KEY), layer) for layer in self.viewer.layers if RESULT_KEY not in layer.metadata
        )
        return [
            (provenance.series, layer) for provenance, layer in found if provenance and provenance.path == self._path
        ]

    def _open(self) -> None:
        if not self.series.value:
            return
        number = self.series.value[0]

        def job() -> Job[list[Any]]:
            yield Progress(0, 1)
            return self._read(number)

        self.worker.start(job, lambda layers: self._show(number, layers))

    def _show(self, number: int, layers: list[Any]) -> None:
        opened = self._layers_by_series()
        for series, layer in opened:
            if series != number and not self.keep.value:
                remove_layer(self.viewer, layer)
        shown = [layer for series, layer in opened if series == number]
        shown = shown or [self.viewer.add_image(data, **options) for data, options, _ in layers]
        look_at(self.viewer, shown[0])


def offer_series(viewer: napari.Viewer, path: Path, images: Acquisition, read: ReadSeries) -> None:
    name = "Series (Low Light)"
    if (earlier := viewer.window.dock_widgets.get(name)) is not None:
        viewer.window.remove_dock_widget(earlier.native)
    viewer.window.add_dock_widget(SeriesChooser(viewer, path, images, read), name=name)
