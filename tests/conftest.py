from pathlib import Path

import numpy as np
import pytest

from napari_lowlight.samples import darken, shipped

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def own_models(tmp_path, monkeypatch):
    """Keep tests away from the user's own models."""
    monkeypatch.setenv("NAPARI_LOWLIGHT_MODELS", str(tmp_path / "own-models"))
    return tmp_path / "own-models"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference images and the prototype are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def lit():
    return shipped("coffee.png")[40:360:2, 60:540:2].copy()


@pytest.fixture(scope="session")
def dark(lit):
    image = darken(lit)
    image.flags.writeable = False  # any test that changes its input fails
    return image


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def float32(monkeypatch):
    """Turn bfloat16 off, for comparisons that should be exact."""
    monkeypatch.setattr("napari_lowlight.engine.device.has_bfloat16", lambda device: False)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line and return its exit status and everything it printed."""
    from napari_lowlight.cli import main

    monkeypatch.setattr("napari_lowlight.cli.tune_process", lambda: None)  # the process is pytest's

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["napari-lowlight", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code or 0, "".join(capsys.readouterr())

    return run


def cells(shape, seed=0):
    """Noisy 16-bit counts of any shape (..., Y, X)."""
    light = shipped("camera.png")[::4, ::4][: shape[-2], : shape[-1]] / 10
    return (np.random.default_rng(seed).poisson(np.broadcast_to(light, shape)) + 100).astype(np.uint16)


def ome_zarr_image(group, stack, *steps, **attributes):
    """Make a zarr group a ZYX image of the OME-Zarr version that goes with its format."""
    is_new = group.metadata.zarr_format == 3
    group.create_array("0", data=stack, dimension_names=list("zyx") if is_new else None)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [0.5, 0.1, 0.1]}, *steps]}]
    attributes["multiscales"] = [{"axes": axes, "datasets": datasets} | ({} if is_new else {"version": "0.4"})]
    group.attrs.update({"ome": {"version": "0.5", **attributes}} if is_new else attributes)
    return group


@pytest.fixture
def viewer(make_napari_viewer, npe2pm, qapp, qtbot):
    with npe2pm.tmp_plugin(package="napari-lowlight"), npe2pm.tmp_plugin(package="napari"):
        viewer = make_napari_viewer(show=True)
        yield viewer
        # A plane that arrived after the window had closed would count as a leak.
        qtbot.waitUntil(lambda: all(layer.loaded for layer in viewer.layers), timeout=60_000)
        qapp.processEvents()


@pytest.fixture
def open_panel(viewer, qtbot):
    opened = []

    def open_(name):
        opened.append(viewer.window.add_plugin_dock_widget("napari-lowlight", name)[1])
        return opened[-1]

    yield open_
    for panel in opened:
        for worker in filter(None, (getattr(panel, name, None) for name in ("worker", "side_worker"))):
            worker.cancel()
            qtbot.waitUntil(lambda worker=worker: not worker.busy, timeout=60_000)


@pytest.fixture
def press(qtbot):
    """Click a button and wait for the work that it starts."""

    def click(panel, button):
        assert button.enabled, panel.message.value
        button.native.click()
        qtbot.waitUntil(lambda: not panel.worker.busy, timeout=120_000)

    return click


def settle(qtbot, panel):
    qtbot.wait(250)
    qtbot.waitUntil(lambda: not panel.side_worker.busy, timeout=60_000)
