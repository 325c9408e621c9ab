"""How fast the panels answer, in a real window. Headless: xvfb-run -a python benchmarks/widgets.py"""

import time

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
    wait(lambda: time.monotonic() > end)


def slider_time(panel):
    def move():
        shown = panel.preview_layer.layer.data
        panel.brightness.value += 0.02
        wait(lambda: panel.preview_layer.layer.data is not shown)

    pause(0.5)
    wait(lambda: panel.preview_layer.present and not panel.side_worker.busy)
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
