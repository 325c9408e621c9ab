"""Adding and removing layers, so that what was on screen stays right."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..arrays.containers import unwrap
from ..arrays.pyramids import finest, is_pyramid
from .provenance import RESULT_KEY, TEMPORARY
from .slicing import sliced_in_background


def image_layers(viewer: ViewerModel) -> list[Image]:
    return [layer for layer in viewer.layers if isinstance(layer, Image) and TEMPORARY not in layer.metadata]


def selected_images(viewer: ViewerModel) -> list[Image]:
    return [layer for layer in image_layers(viewer) if layer in viewer.layers.selection]


def source_of(viewer: ViewerModel, result: Image) -> Image | None:
    wanted = result.metadata.get(RESULT_KEY, {}).get("source_id")
    return next((layer for layer in image_layers(viewer) if str(layer.unique_id) == wanted), None)


def results_of(viewer: ViewerModel, source: Image) -> list[Image]:
    own = str(source.unique_id)
    return [layer for layer in image_layers(viewer) if layer.metadata.get(RESULT_KEY, {}).get("source_id") == own]


def covers(layer: Layer) -> bool:
    """Whether nothing below the layer shows through it."""
    if not isinstance(layer, Image) or layer.blending == "opaque":
        return isinstance(layer, Image)
    has_alpha = layer.data.shape[-1] == 4 if layer.rgb else bool((layer.colormap.colors[:, 3] < 1).any())
    return layer.blending.startswith("translucent") and layer.opacity == 1 and not has_alpha


def add_image(viewer: ViewerModel, data: Any, instead_of: Image | None = None, **options: Any) -> Image:
    """It leaves the selection alone. A layer that stands in for another goes below what is seen on top of that one."""
    selected = list(viewer.layers.selection)
    with sliced_in_background(viewer, wanted=not isinstance(unwrap(finest(data))[0], np.ndarray)) as keep:
        layer = viewer.add_image(data, multiscale=is_pyramid(data), **options)
        keep(layer)
    if instead_of in viewer.layers and layer.blending != "additive":
        others = list(viewer.layers)[:-1]
        below = [at for at, other in enumerate(others) if other is instead_of or (other.visible and covers(other))]
        if any(other.visible for other in others[below[-1] + 1 :]):
            viewer.layers.move(len(others), below[-1] + 1)
    select(viewer, selected)
    return layer


def select(viewer: ViewerModel, layers: Iterable[Layer]) -> None:
    viewer.layers.selection.clear()
    viewer.layers.selection.update(layers)


def remove_layer(viewer: ViewerModel, layer: Layer | None) -> None:
    """napari frees a layer's textures in whatever OpenGL context is current, which can crash Mesa."""
    if layer not in viewer.layers:
        return
    if window := getattr(viewer, "window", None):
        window._qt_viewer.canvas.native.makeCurrent()
    selected = [other for other in viewer.layers.selection if other is not layer]
    viewer.layers.remove(layer)
    if selected and set(selected) != set(viewer.layers.selection):
        select(viewer, selected)


class TemporaryLayer:
    """A preview or a grid: made when first shown, updated in place, and never the selected layer."""

    def __init__(self, viewer: ViewerModel, instead_of: Image | None = None) -> None:
        self._viewer, self._instead_of = viewer, instead_of
        self._options: dict[str, Any] = {}
        self.layer: Image | None = None

    @property
    def present(self) -> bool:
        return self.layer in self._viewer.layers

    def show(self, data: np.ndarray, **options: Any) -> None:
        """Of the `options`, only those that differ from last time are set, since each redraws the layer."""
        changed = {name: value for name, value in options.items() if not _same(value, self._options.get(name))}
        layer, self._options = self.layer, options
        if layer is None or not self.present or layer.data.ndim != data.ndim or {"rgb", "blending"} & set(changed):
            remove_layer(self._viewer, layer)
            self.layer = add_image(self._viewer, data, self._instead_of, metadata={TEMPORARY: True}, **options)
            return
        if layer.data is not data:
            layer.data = data
        for name, value in changed.items():
            setattr(layer, name, value)

    def remove(self) -> None:
        layer, self.layer = self.layer, None
        remove_layer(self._viewer, layer)


def _same(a: object, b: object) -> bool:
    return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)  # type: ignore[arg-type]
