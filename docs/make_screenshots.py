"""Drive each panel in a real window and save the manual's screenshots. Headless: xvfb-run -a python ..."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from scipy import ndimage
from skimage.color import rgb2hed

from napari_lowlight import Channel, Picture, imwrite
from napari_lowlight.plugin.demo import set_up_demo
from napari_lowlight.plugin.geometry import look_at
from napari_lowlight.samples import dim_cells, shipped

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
    wait(lambda: "preview" in viewer.layers)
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
    """A time-lapse from a detector whose noise forms diagonal streaks."""
    clean = dim_cells()[1][:, :256, :256]
    streaks = ndimage.convolve(np.random.default_rng(0).normal(0, 1, clean.shape), np.eye(9)[None])
    viewer.add_image(clean + streaks, name="streaky tissue", axis_labels="tyx")
    panel = open_panel(viewer, "Train")
    panel.adapt_button.native.click()
    wait(lambda: panel.progress_bar.value > 800 or not panel.worker.busy)
    return panel


def open_channels(viewer):
    """Two stains of scikit-image's tissue sample, as a camera with little light would count them."""
    stains = ndimage.gaussian_filter(rgb2hed(shipped("ihc.png"))[:256, :256, [0, 2]], (1, 1, 0)) ** 1.5
    light = np.moveaxis(25 * stains / np.percentile(stains, 99.9, (0, 1)), -1, 0)
    rng = np.random.default_rng(0)
    counts = np.rint(rng.poisson(light, (5, *light.shape)) + rng.normal(100, 1.5, (5, *light.shape))).astype("u2")
    channels = tuple(Channel(name, limits=(100, 125)) for name in ("nuclei", "marker"))
    sizes = {"Z": 1.0, "Y": 0.3, "X": 0.3}
    imwrite("tissue.ome.tif", Picture(counts, "ZCYX", sizes, dict.fromkeys(sizes, "µm"), channels=channels))
    viewer.open("tissue.ome.tif", plugin="napari-lowlight")
    viewer.layers.select_all()


def show_channels(viewer):
    open_channels(viewer)
    panel = open_panel(viewer, "Enhance")
    panel.wipe.value = 0.5
    wait(lambda: len(viewer.layers) == 4)
    return panel


def show_measure(viewer):
    open_channels(viewer)
    enhancer = open_panel(viewer, "Enhance")
    press(enhancer, enhancer.run_button)
    nuclei = viewer.layers["nuclei enhanced"]
    labels = ndimage.label(nuclei.data[2] > 110)[0]
    viewer.add_labels(labels, name="segmentation", scale=nuclei.scale[1:], units=nuclei.units[1:], opacity=0.3)
    enhancer.check_button.native.click()
    panel = viewer.window.dock_widgets["Measure (napari-lowlight)"]
    wait(lambda: not panel.worker.busy)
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
        for show in (show_enhance, show_channels, show_decompose, show_measure, show_train):
            viewer = napari.Viewer()
            viewer.theme = options.theme
            viewer.window.resize(1280, 860)
            panel = show(viewer)
            dock = panel.native.parent()
            dock.parent().resizeDocks([dock], [DOCK_WIDTH], Qt.Orientation.Horizontal)
            wait()
            look_at(viewer, viewer.layers[-1 if show is show_train else 0])
            wait(lambda panel=panel: not getattr(panel, "side_worker", panel.worker).busy or panel.worker.busy)
            picture = Image.fromarray(viewer.window.screenshot(flash=False)[..., :3])
            picture.save(folder / f"{show.__name__.removeprefix('show_')}.jpg", quality=90, subsampling=0)
            panel.worker.cancel()  # a training run writes its checkpoint now, while the scratch folder is there
            wait(lambda panel=panel: not panel.worker.busy)
            viewer.close()
        os.chdir(folder)


if __name__ == "__main__":
    main()
