"""Keep the window alive while napari computes the planes of a lazy result.

napari slices off its UI thread only under a setting of its own. That is on for as long as a lazy result is open, and
then goes back to what the user had.
"""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Layer
from napari.settings import get_settings
from napari.utils.events import Event

_lazy_results: WeakSet[Layer] = WeakSet()  # for whose sake the setting is on


@contextmanager
def sliced_in_background(viewer: ViewerModel, wanted: bool) -> Iterator[Callable[[Layer], object]]:
    """Add the layer inside, since napari slices it at once, and pass it to what this gives."""
    settings = get_settings().experimental
    if not wanted or (settings.async_ and not _lazy_results):
        yield lambda _: None
        return
    settings.async_ = True
    atexit.register(_restore)
    viewer.layers.events.removed.connect(_on_removed)
    try:
        yield _lazy_results.add
    finally:
        if not _lazy_results:
            _restore()


def _on_removed(event: Event) -> None:
    if event.value in _lazy_results:
        _lazy_results.discard(event.value)
        if not _lazy_results:
            _restore()


def _restore() -> None:
    atexit.unregister(_restore)
    get_settings().experimental.async_ = False
