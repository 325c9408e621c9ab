import subprocess
import sys
import time

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_lowlight import decompose, enhance, imread, imwrite
from napari_lowlight.samples import darken, dim_cells, shipped


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small planes take the path of enormous ones."""
    monkeypatch.setattr("napari_lowlight.engine.lazy.WHOLE_PLANE_PIXELS", 10_000)
    monkeypatch.setattr("napari_lowlight.engine.lazy._BLOCK", 160)
    for module in ("lazy", "survey"):
        monkeypatch.setattr(f"napari_lowlight.engine.{module}.PART", (100, 256))


@pytest.mark.parametrize("chunks", [(1, 1, -1, -1), (3, 2, 17, 50), -1])
def test_lazy_equals_eager_whatever_the_chunks(chunks, float32):
    stack = dim_cells(6)[0][:, :70, :90].reshape(3, 2, 70, 90) * np.array([1, 9], "u2")[:, None, None]
    result = enhance(da.from_array(stack, chunks), axes="TCYX")
    assert isinstance(result, da.Array)
    assert np.allclose(result.compute(), enhance(stack, axes="TCYX"), rtol=1e-5)


@pytest.mark.parametrize("model", ["photo", "fluorescence"])
def test_large_planes_are_cut_into_blocks(model, small_blocks, float32):
    image = darken(shipped("coffee.png"))[:330, :500]
    result = enhance(zarr.array(image, chunks=(64, 64, 1)), model, tile_size=128)
    assert result.npartitions > 1
    assert np.abs(result.compute().astype(float) - enhance(image, model)).max() <= 1


@pytest.mark.parametrize("chunks", [(1, 90, 70), -1])
def test_blocks_of_a_dask_stack(chunks, small_blocks, float32):
    stack = dim_cells(2)[0][:, :200, :330] * np.array([1, 9], "u2")[:, None, None]
    result = enhance(da.from_array(stack, chunks), tile_size=128)
    assert np.allclose(result.compute(), enhance(stack), rtol=1e-4)


def test_decompose_is_lazy_too(dark, small_blocks, float32):
    for lazy, eager in zip(decompose(da.from_array(dark, 50), tile_size=64), decompose(dark), strict=True):
        assert np.allclose(lazy.compute(), eager, atol=0.02)


def test_a_huge_stack_reads_only_what_is_needed():
    plane, reads = dim_cells(1)[0][:, :256, :256], []

    def load(block_id=None):
        reads.append(block_id[0])
        return plane

    stack = da.map_blocks(load, chunks=((1,) * 50_000, 256, 256), meta=plane[:0])
    result = enhance(stack)
    assert len(reads) <= 16
    reads.clear()
    result[1234].compute()
    assert reads == [1234]


def test_a_pyramid_gives_a_lazy_pyramid(dark):
    levels = enhance([dark, dark[::2, ::2], dark[::4, ::4]])
    assert [(type(level), level.shape[0]) for level in levels] == [
        (da.Array, 160),
        (da.Array, 80),
        (da.Array, 40),
    ]
    assert np.array_equal(levels[0].compute(), enhance(dark))
    assert float(levels[2].mean()) == pytest.approx(float(levels[0].mean()), rel=0.05)


def test_a_cluster_survives_the_loss_of_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")

    def models_built():
        from napari_lowlight.models.store import _receive

        return _receive.cache_info().misses

    stack = dim_cells(1)[0] + np.arange(40, dtype="u2")[:, None, None] % 3
    imwrite(tmp_path / "in.zarr", da.from_array(stack, (1, -1, -1)))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [
            "enhance",
            tmp_path / "in.zarr",
            "-o",
            tmp_path / "out.zarr",
            "--scheduler",
            cluster.scheduler_address,
        ]
        with subprocess.Popen([sys.executable, "-m", "napari_lowlight", *command]) as run:
            while run.poll() is None and len(list(tmp_path.glob(".partial-*/out.zarr/c/*"))) < 5:
                time.sleep(0.02)
            assert run.poll() is None
            cluster.workers[0].process.process._process.kill()
        assert run.returncode == 0
        assert max(client.run(models_built).values()) == 1
    assert np.abs(imread(tmp_path / "out.zarr") - enhance(stack)).max() < 0.1
