"""`napari-lowlight demo`."""

from typing import Any

import napari


def set_up_demo(viewer: Any) -> Any:
    viewer.open_sample("napari-lowlight", "dark_photo")
    _, panel = viewer.window.add_plugin_dock_widget("napari-lowlight", "Enhance")
    panel.wipe.value = 0.5
    return panel


def run_demo() -> None:
    set_up_demo(napari.Viewer())
    napari.run()
