"""The Train panel's choice of images, and what it can say about them before a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from magicgui.widgets import FileEdit
from napari.layers import Image
from psygnal import Signal

from ..arrays.axes import Layout
from ..arrays.picture import Picture
from ..errors import LowlightError
from ..io.files import open_images
from ..io.folders import find_images
from ..io.pairing import pair_folders
from ..io.paths import user_path
from ..models.auto import MEASUREMENT, choose_model
from ..progress import Job, Progress
from .panel import FOLDER, Panel, choice, text_label
from .source import Source
from .table import Table
from .worker import Worker

SELF_SUPERVISED = "self-supervised"
_WORDS = {None: ("input", "reference"), False: ("dark", "well lit"), True: ("noisy", "clean")}
ImageSet = Path | list[Picture]


@dataclass(frozen=True)
class _Survey:
    note: str
    ready: bool = False
    pairs: Sequence[tuple[str, str]] = ()
    measurement: bool | None = None  # None while that is unknown


class TrainingInputs:
    surveyed = Signal()

    def __init__(self, panel: Panel) -> None:
        self.source = choice("source", ["folders", "layers"], "Where the images come from.", label="images")
        self.low_folder = FileEdit(name="low_folder", mode=FOLDER, tooltip="A folder of the images to improve.")
        self.normal_folder = FileEdit(name="normal_folder", mode=FOLDER, tooltip="Their references.")
        self.low_layer = choice("low_layer", panel.layer_choices, "An image or a stack to improve.")
        self.normal_layer = choice("normal_layer", panel.layer_choices, "Its reference.")
        self.controls = self.source, self.low_folder, self.normal_folder, self.low_layer, self.normal_layer
        self.note, self.pairs = text_label("pairing"), Table()
        self.ready, self.words = False, _WORDS[None]
        self._together: Sequence[Image] = ()
        self._worker = Worker(panel.native)
        self._worker.failed.connect(lambda problem: self._show(_Survey(problem)))

    def take(self, layers: Sequence[Image]) -> None:
        """Several channels train one model, for as long as the first stays chosen."""
        self._together = layers
        self.source.value, self.low_layer.value = "layers", layers[0]

    def images(self, recipe: str) -> tuple[ImageSet, ImageSet | None]:
        if self.source.value == "folders":
            low, normal = (user_path(edit.line_edit.value) for edit in (self.low_folder, self.normal_folder))
            return low, None if recipe == SELF_SUPERVISED else normal
        lows = [Source.of(layer).picture for layer in self._low_layers(recipe)]
        return lows, None if recipe == SELF_SUPERVISED else [Source.of(self.normal_layer.value).picture]

    def survey(self, recipe: str, start: str) -> None:
        """`start` is the model to start from."""
        from_folders, alone = self.source.value == "folders", recipe == SELF_SUPERVISED
        self.low_folder.visible, self.normal_folder.visible = from_folders, from_folders and not alone
        self.low_layer.visible, self.normal_layer.visible = not from_folders, not (from_folders or alone)
        self._worker.cancel()
        found = self._of_folders(recipe) if from_folders else self._of_layers(recipe)
        self._show(_Survey(found.note, found.ready, found.pairs, None if recipe == "supervised" else alone))
        if found.ready or (from_folders and not found.note):
            images = self.images(recipe)
            self._worker.start(lambda: _surveyed(*images, recipe, start, found), self._show)

    def _low_layers(self, recipe: str) -> list[Image]:
        first = self.low_layer.value
        if recipe == SELF_SUPERVISED and self._together and self._together[0] is first:
            return [layer for layer in self._together if layer in self.low_layer.choices]
        return [first]

    def _of_folders(self, recipe: str) -> _Survey:
        if recipe == SELF_SUPERVISED:
            return _Survey("" if self.low_folder.line_edit.value else "Choose a folder of noisy images.")
        both = self.low_folder.line_edit.value and self.normal_folder.line_edit.value
        return _Survey("" if both else "Choose a folder of images and one of their references.")

    def _of_layers(self, recipe: str) -> _Survey:
        low, normal = self.low_layer.value, self.normal_layer.value
        if low is None:
            return _Survey("Open an image to begin.")
        if recipe == SELF_SUPERVISED:
            names = ", ".join(layer.name for layer in self._low_layers(recipe))
            return _Survey(f"It learns the noise of {names}, and needs no references.", True)
        if normal is None or low is normal:
            return _Survey("Choose two different layers.")
        if recipe == "udcl":
            return _Survey("udcl needs no pairs.", True)
        if low.data.shape[: low.ndim] != normal.data.shape[: normal.ndim]:
            return _Survey(f"The layers differ in shape: {low.data.shape} and {normal.data.shape}.")
        return _Survey("Planes are paired by position.", True, [(low.name, normal.name)])

    def _show(self, survey: _Survey) -> None:
        self.note.value, self.ready, self.words = survey.note, survey.ready, _WORDS[survey.measurement]
        self.low_folder.label = self.low_layer.label = self.words[0]
        self.normal_folder.label = self.normal_layer.label = self.words[1]
        self.pairs.show_rows([dict(zip(self.words, pair, strict=True)) for pair in survey.pairs])
        self.surveyed.emit()


def _surveyed(low: ImageSet, normal: ImageSet | None, recipe: str, start: str, so_far: _Survey) -> Job[_Survey]:
    yield Progress(0, 1)
    measurement = _is_measurement(low, start) if recipe == "supervised" else recipe == SELF_SUPERVISED
    if not isinstance(low, Path):
        return _Survey(so_far.note, True, so_far.pairs, measurement)
    if not isinstance(normal, Path):
        return _Survey(f"{len(find_images(low))} noisy images, and no references.", True, (), measurement)
    if recipe == "udcl":
        counts = f"{len(find_images(low))} dark and {len(find_images(normal))} well-lit images, unpaired."
        return _Survey(counts, True, (), measurement)
    pairing = pair_folders(low, normal)
    names = [(a.name, b.name) for a, b in pairing.pairs]
    try:
        return _Survey(f"{len(pairing.complete())} pairs, matched by name.", True, names, measurement)
    except LowlightError as error:
        return _Survey(str(error), False, names, measurement)


def _is_measurement(images: ImageSet, start: str) -> bool:
    if start not in ("auto", "scratch"):
        from ..models.store import load_model  # torch takes seconds to import

        return load_model(start).linear
    first = open_images(find_images(images)[0]).read(0) if isinstance(images, Path) else images[0]
    return choose_model(first, Layout.of(first)).model == MEASUREMENT
