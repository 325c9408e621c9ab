"""How fast the panels answer, in a real window. Headless: xvfb-run -a python benchmarks/widgets.py"""

import time
from functools import partial

import dask.array as da
import napari
import numpy as np
from common import report, seconds
from qtpy.QtWidgets import QApplication

from napari_lowlight.samples import darken, shipped


def wait(until):
    """Returns the longest time for which the window did not answer."""
    longest = 0
    while not until():
        longest = max(longest, seconds(lambda: (time.sleep(0.002), QApplication.processEvents())))
    return longest


def pause(length):
    end = time.monotonic() + length
    return wait(lambda: time.monotonic() > end)


def pictures(panel):
    return [layer.data for layer in panel.viewer.layers if layer.name.endswith("preview")]


def until_redrawn(panel, change):
    shown = pictures(panel)
    change()
    wait(lambda: not any(old is new for old, new in zip(shown, pictures(panel), strict=True)))
    QApplication.processEvents()


def plane_times(panel, channels):
    """The changes come at any moment, also while the last plane is still being refined."""
    viewer, times = panel.viewer, []
    light = np.tile(shipped("camera.png") / 10, (4, 4))
    for channel in range(channels):
        stack = np.random.default_rng(channel).poisson(light, (12, 2048, 2048)).astype("u2")
        viewer.add_image(stack, blending="additive", colormap=("magenta", "green", "blue")[channel])
    viewer.layers.select_all()
    viewer.fit_to_view()
    pause(0.5)
    panel.preview.value = True
    wait(lambda: len(pictures(panel)) == channels)
    for plane in range(12):
        pause(0.3 + 0.1 * plane)
        times.append(seconds(partial(until_redrawn, panel, partial(viewer.dims.set_current_step, 0, plane))))
    panel.preview.value = False
    viewer.layers.clear()
    return f"median {np.median(times):.2f} s, at most {max(times):.2f} s"


def scrolling_pause(panel):
    viewer = panel.viewer
    stack = np.random.default_rng(0).poisson(20, (12, 2048, 2048)).astype("u2")
    viewer.add_image(da.from_array(stack, (1, -1, -1)))
    panel.run()
    longest = wait(lambda: not panel.worker.busy)
    for plane in range(12):
        longest = max(longest, seconds(partial(viewer.dims.set_current_step, 0, plane)), pause(0.2))
    longest = max(longest, wait(lambda: viewer.layers[-1].loaded))
    viewer.layers.clear()
    return longest


def slider_time(panel):
    def move():
        until_redrawn(panel, lambda: setattr(panel.brightness, "value", panel.brightness.value + 0.02))

    pause(0.5)
    wait(lambda: pictures(panel) and not panel.side_worker.busy)
    return seconds(move, 7)


if __name__ == "__main__":
    viewer, panels = napari.Viewer(), {}
    for name in ("Measure", "Train", "Decompose", "Enhance"):
        took = seconds(
            lambda name=name: panels.update({name: viewer.window.add_plugin_dock_widget("napari-lowlight", name)})
        )
        report(f"open {name}", f"{took:.2f} s")
        panels[name][0].setVisible(name == "Enhance")
    enhancer, measurer = panels["Enhance"][1], panels["Measure"][1]
    for channels in (1, 3):
        report(f"2048 x 2048, {channels} channels in full view: plane to draft", plane_times(enhancer, channels))
    report("scrolling a lazy result of 2048 x 2048: longest pause of the window", f"{scrolling_pause(enhancer):.2f} s")
    source = viewer.add_image(np.tile(darken(shipped("coffee.png")), (10, 10, 1)))
    enhancer.preview.value = True
    report("24 MP, whole image in view: slider to draft", f"{slider_time(enhancer):.2f} s")
    viewer.scene.camera.zoom = 1
    report("24 MP, at 100%: slider to exact pixels", f"{slider_time(enhancer):.2f} s")
    enhancer.preview.value = False
    enhancer.run()
    report("Run on 24 MP: longest pause of the window", f"{wait(lambda: not enhancer.worker.busy):.2f} s")
    pause(2)
    measurer.layers.value, measurer.reference.value = [viewer.layers[-1]], source
    measurer.measure_button.native.click()
    report("Measure on 24 MP: longest pause of the window", f"{wait(lambda: not measurer.worker.busy):.2f} s")
    viewer.close()
