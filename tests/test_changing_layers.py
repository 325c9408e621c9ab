"""Any layer may be added, edited, moved, reshaped or removed at any moment."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import cells, settle
from napari.components import ViewerModel
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QOpenGLWidget

from napari_lowlight import enhance, imwrite
from napari_lowlight.plugin.decompose import DecomposeWidget
from napari_lowlight.plugin.enhance import EnhanceWidget
from napari_lowlight.plugin.measure import MeasureWidget
from napari_lowlight.plugin.train import TrainWidget


@pytest.fixture
def model(qtbot):
    """A viewer without a window, which is much quicker."""
    return ViewerModel()


@pytest.fixture
def make(model, qtbot):
    made = []
    yield lambda kind: made.append(kind(model)) or made[-1]
    for panel in made:
        panel.worker.cancel()
        finish(qtbot, panel)
    model.layers.clear()
    for panel in made:
        finish(qtbot, panel)
        panel.native.deleteLater()
    qtbot.wait(20)


def finish(qtbot, panel):
    qtbot.wait(50)
    workers = panel.worker, getattr(panel, "side_worker", panel.worker)
    qtbot.waitUntil(lambda: not any(worker.busy for worker in workers), timeout=60_000)


@pytest.mark.parametrize("blending", ["translucent", "additive"])
def test_the_preview_follows_edits_moves_and_styles(blending, model, make, qtbot, dark, lit):
    layer, panel = model.add_image(dark.copy(), blending=blending), make(EnhanceWidget)
    panel.preview.value = True
    settle(qtbot, panel)
    layer.data[:] = lit  # napari says nothing of this
    expected = enhance(lit).astype(int)
    qtbot.waitUntil(lambda: np.abs(model.layers["preview"].data - expected).max() <= 1, timeout=30_000)
    layer.translate, layer.rotate, layer.opacity = (5, 5), 30, 0.7
    settle(qtbot, panel)
    assert np.allclose(model.layers["preview"].extent.world, layer.extent.world)
    assert (model.layers["preview"].opacity, layer.visible) == (0.7, False)
    layer.visible = True
    settle(qtbot, panel)
    assert (list(model.layers), panel.preview.value, layer.visible) == ([layer], False, True)


def test_a_moved_mask_relights_where_it_is_shown(model, make, qtbot, dark):
    model.add_image(dark, name="a", scale=(2, 2), units="mm")
    panel = make(DecomposeWidget)
    panel.run_button.native.click()
    finish(qtbot, panel)
    panel.paint_button.native.click()
    panel.mask.value.data[10:40, 10:40] = 1
    panel.mask.value.translate, panel.stops.value, panel.feather.value = (70, 100), -2, 1
    panel.recombine_button.native.click()
    model.layers.remove(panel.mask.value)
    finish(qtbot, panel)
    change = model.layers["a recombined"].data.astype(int) - enhance(dark)
    assert (change[85:105, 115:135].mean() < -20, np.abs(change[15:35, 15:35]).max() <= 1) == (True, True)


@pytest.mark.parametrize("change", ["reshaped", "removed", "moved"])
def test_a_run_outlives_its_source(change, model, make, qtbot):
    image = cells((6, 48, 48))
    layer, panel = model.add_image(image, name="a", scale=(3, 1, 1)), make(EnhanceWidget)
    panel.run_button.native.click()
    if change == "removed":
        model.layers.clear()
    else:
        setattr(layer, *(("data", image[0]) if change == "reshaped" else ("translate", (0, 7, 7))))
    finish(qtbot, panel)
    result = model.layers["a enhanced"]
    assert np.array_equal(result.data, enhance(image))
    assert (result.scale[0], result.translate[1]) == (3, 7 * (change == "moved"))
    assert panel.run_button.enabled, panel.message.value
    assert layer.visible or change != "reshaped"  # its new pixels have no result yet


def test_axes_typed_for_a_layer_stay_out_of_the_batch(model, make, qtbot, tmp_path, dark):
    imwrite(tmp_path / "in/a.png", dark)
    model.add_image(dark.transpose(2, 0, 1))
    panel = make(EnhanceWidget)
    panel.axes.value, panel.folder.value, panel.output.value = "SXY", tmp_path / "in", tmp_path / "out"
    panel.batch_button.native.click()
    finish(qtbot, panel)
    assert panel.message.value.endswith("1 written")


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_raise_nothing(seed, model, make, qtbot, dark, caplog):
    """pytest-qt fails a test for an exception in any slot."""
    rng = np.random.default_rng(seed)
    enhancer, decomposer, measurer, trainer = map(make, (EnhanceWidget, DecomposeWidget, MeasureWidget, TrainWidget))
    trainer.source.value = "layers"

    def pick(options):
        return options[rng.integers(len(options))]

    def grey():
        return cells(pick([(32, 48), (3, 32, 48), (2, 3, 32, 32), (5, 48, 32)]))

    def reshape(layer):
        if hasattr(layer, "rgb") and not layer.multiscale:
            layer.visible = True  # napari itself fails when a hidden layer gains a dimension
            layer.data = dark[: rng.integers(20, 60), :48] if layer.rgb else grey()

    buttons = [enhancer.run_button, decomposer.run_button, decomposer.paint_button, decomposer.draw_button]
    buttons += [decomposer.recombine_button, measurer.measure_button, measurer.comparison.button, *measurer.map_buttons]
    actions = [
        lambda: model.add_image(grey(), blending=pick(["additive", "translucent"])),
        lambda: model.add_image(dark[:48, :48]),
        lambda: model.add_labels(np.ones((32, 48), "u1")) if rng.random() < 0.5 else model.add_points([(9, 9)]),
        lambda: setattr(enhancer.preview, "value", True),
        lambda: setattr(enhancer.wipe, "value", rng.random()),
        lambda: setattr(enhancer.axes, "value", pick(["TYX", "YXC", "SYX", "XY", "ZCYX", "YXS", "1"])),
        lambda: setattr(measurer.reference, "value", pick(measurer.reference.choices)),
        lambda: model.dims.set_current_step(0, int(rng.integers(3))),
        model.layers.select_all,
        *[lambda: pick(buttons).native.click()] * 5,
    ]
    on_a_layer = [
        model.layers.remove,
        reshape,
        lambda layer: setattr(layer, "translate", rng.integers(-9, 9, layer.ndim)),
        lambda layer: setattr(layer, "visible", not layer.visible),
        lambda layer: setattr(layer, "name", "<b>renamed"),
        lambda layer: setattr(model.layers.selection, "active", layer),
        lambda layer: model.layers.move(model.layers.index(layer), 0),
    ]
    for _ in range(80):
        if model.layers and rng.random() < 0.4:
            pick(on_a_layer)(pick(model.layers))
        else:
            pick(actions)()
        qtbot.wait(int(pick([0, 0, 15, 60])))
    model.layers.clear()
    for panel in (enhancer, decomposer, measurer):
        finish(qtbot, panel)
    assert "A job failed" not in caplog.text


def test_our_layers_are_removed_in_the_canvas_own_context(viewer, open_panel, qtbot, dark):
    """Freed in any other, their textures can crash Mesa."""
    viewer.add_image(dark)
    panel, contexts = open_panel("Enhance"), []
    panel.preview.value = True
    settle(qtbot, panel)
    canvas = panel.native.window().findChild(QOpenGLWidget)
    canvas.doneCurrent()
    viewer.layers.events.removing.connect(lambda: contexts.append(QOpenGLContext.currentContext()))
    panel.preview.value = False
    assert contexts == [canvas.context()]


def test_a_closed_panel_is_not_collected_in_another_thread():
    """Qt would go on to call its emptied slots, and crash. So this has a process of its own."""
    code = """
import gc, threading, weakref, napari, numpy as np
from qtpy.QtCore import QEventLoop, QTimer
viewer = napari.Viewer()
viewer.add_image(np.ones((32, 32)))
gc.disable()
for name in ("Enhance", "Measure", "Train"):
    dock, panel = viewer.window.add_plugin_dock_widget("napari-lowlight", name)
    gone = weakref.ref(panel)
    dock.destroyOnClose()
    del dock, panel
    for _ in range(3):
        thread = threading.Thread(target=gc.collect)
        thread.start()
        thread.join()
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()
    gc.collect()
    assert gone() is None, name
viewer.close()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
