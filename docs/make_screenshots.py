"""Drive each panel in a real window and save the manual's screenshots. Headless: xvfb-run -a python ..."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_lowlight import enhance, imwrite
from napari_lowlight.plugin.demo import set_up_demo
from napari_lowlight.samples import darken, shipped

DOCK_WIDTH = 350


def wait(until=lambda: True):
    for condition in (lambda: True, until, lambda: True):
        settled = time.monotonic() + 0.4
        while time.monotonic() < settled or not condition():
            QApplication.processEvents()
            time.sleep(0.01)


def press(panel, button):
    button.native.click()
    wait(lambda: not panel.worker.busy)


def open_panel(viewer, name):
    return viewer.window.add_plugin_dock_widget("napari-lowlight", name)[1]


def show_enhance(viewer):
    panel = set_up_demo(viewer)
    wait(lambda: panel.preview_layer.present)
    return panel


def show_decompose(viewer):
    viewer.open_sample("napari-lowlight", "dark_photo")
    panel = open_panel(viewer, "Decompose")
    press(panel, panel.run_button)
    press(panel, panel.draw_button)
    viewer.layers[-1].add_ellipses([[[140, 410], [135, 95]]], edge_width=2)
    panel.stops.value, panel.feather.value = -1.5, 25
    press(panel, panel.recombine_button)
    return panel


def show_train(viewer):
    for name in ("astronaut", "chelsea", "coffee", "ihc"):
        photo = shipped(f"{name}.png")[:300, :300]
        imwrite(f"dark/{name}_low.png", (darken(photo) * [1, 0.8, 1.2]).astype("u1"))
        imwrite(f"lit/{name}_gt.png", photo)
    panel = open_panel(viewer, "Train")
    panel.low_folder.line_edit.value, panel.normal_folder.line_edit.value = "dark", "lit"
    panel.minutes.value = 0.4
    wait(lambda: panel.start_button.enabled)
    panel.start_button.native.click()
    wait(lambda: panel.progress_bar.value > 600)
    return panel


def show_measure(viewer):
    reference, dark = viewer.open_sample("napari-lowlight", "dark_pair")
    result = viewer.add_image(enhance(dark.data), name="dark coffee enhanced")
    panel = open_panel(viewer, "Measure")
    panel.layers.value, panel.reference.value = [dark, result], reference
    viewer.scene.camera.zoom /= 2
    wait()
    press(panel, panel.comparison.button)
    return panel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--theme", default="dark")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("images"))
    options = parser.parse_args()
    folder = options.output.resolve()
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["NAPARI_LOWLIGHT_MODELS"] = str(Path(scratch, "models"))
        for show in (show_enhance, show_decompose, show_measure, show_train):
            viewer = napari.Viewer()
            viewer.theme = options.theme
            viewer.window.resize(1280, 760)
            panel = show(viewer)
            dock = panel.native.parent()
            dock.parent().resizeDocks([dock], [DOCK_WIDTH], Qt.Orientation.Horizontal)
            wait()
            viewer.fit_to_view(layers=[layer for layer in viewer.layers if layer.name == "comparison"] or None)
            wait(lambda panel=panel: not getattr(panel, "side_worker", panel.worker).busy or panel.worker.busy)
            picture = Image.fromarray(viewer.window.screenshot(flash=False)[..., :3])
            picture.save(folder / f"{show.__name__.removeprefix('show_')}.jpg", quality=90, subsampling=0)
            panel.worker.cancel()  # a training run writes its checkpoint now, while the scratch folder is there
            wait(lambda panel=panel: not panel.worker.busy)
            viewer.close()
        os.chdir(folder)


if __name__ == "__main__":
    main()
