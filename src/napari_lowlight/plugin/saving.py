"""Saving from a panel. Unlike napari's own dialog, it works in the background."""

from collections.abc import Sequence
from pathlib import Path

from napari.layers import Image
from qtpy.QtWidgets import QFileDialog

from ..errors import LowlightError
from ..io.acquisition import Writing
from ..io.files import output_suffix, write_picture
from ..io.paths import user_path
from ..progress import Job, Progress
from .panel import Panel
from .provenance import FILE_KEY
from .source import Source
from .writer import picture_of

_FILTERS = "Images (*.tif *.tiff *.zarr *.png *.jpg *.jpeg *.webp *.mp4)"


def ask_for_file(panel: Panel, title: str, suggestion: Path, filters: str) -> Path | None:
    """A name without a suffix gets that of the suggestion."""
    path, _ = QFileDialog.getSaveFileName(panel.native, title, str(suggestion), filters)
    if not path:
        return None
    target = user_path(path)
    if not target.suffix:
        suffix = ".ome.tif" if suggestion.name.endswith(".ome.tif") else suggestion.suffix
        if (target := target.with_name(target.name + suffix)).exists():  # the dialog asked about another name
            raise LowlightError(f"{target} exists already; choose it by its full name to replace it.")
    return target


def ask_and_save(panel: Panel, layers: Sequence[Image]) -> None:
    if not layers:
        raise LowlightError("Select the layers to save.")
    sources, states = [Source.of(layer) for layer in layers], [layer.as_layer_data_tuple() for layer in layers]
    for source, (_, attributes, _) in zip(sources, states, strict=True):  # also of what another reader has opened
        attributes["metadata"] = attributes["metadata"] | {FILE_KEY: source.provenance}
    first = sources[0]
    origin = first.provenance.path or Path("image.png" if first.axes == "YXS" else "image.tif")
    is_picture = len(layers) == 1 and first.style["rgb"] and first.picture.dtype.kind != "f"
    name = f"{origin.stem.removesuffix('.ome')} enhanced{output_suffix(origin) if is_picture else '.ome.tif'}"
    if (target := ask_for_file(panel, "Save as one file", origin.with_name(name), _FILTERS)) is None:
        return
    picture = picture_of(states, target)

    def job() -> Job[list[str]]:
        yield Progress(0, 1, f"Saving {target.name}")
        writing = Writing(report=panel.worker.report)
        write_picture(target, picture, writing)
        return writing.remarks

    panel.start(job, lambda remarks: panel.say(" ".join([f"Saved {target}.", *(f"Note: {at}." for at in remarks)])))
