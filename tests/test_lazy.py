import itertools
import subprocess
import sys
import time
from collections import Counter

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_lowlight import LowlightError, decompose, enhance, imread, imwrite
from napari_lowlight.samples import darken, dim_cells, shipped


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small planes take the path of enormous ones."""
    monkeypatch.setattr("napari_lowlight.engine.lazy.WHOLE_PLANE_PIXELS", 10_000)
    monkeypatch.setattr("napari_lowlight.engine.lazy._BLOCK", 160)
    monkeypatch.setattr("napari_lowlight.restorers.plane_stats.PART", (100, 256))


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
    assert not reads
    result[1234].compute()
    assert sorted(reads) == list(range(1231, 1238))
    result = enhance(stack, "photo")
    assert len(reads) == 7
    reads.clear()
    result[1234].compute()
    assert len(reads) == len(set(reads)) <= 46
    assert 1234 - 85 <= min(reads) < max(reads) <= 1234 + 49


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


class Counted:
    """A chunked array that counts how often each chunk is read."""

    def __init__(self, array, chunks):
        self.array, self.chunks, self.shape, self.dtype, self.ndim = array, chunks, array.shape, array.dtype, array.ndim
        self.reads = Counter()

    def __getitem__(self, key):
        touched = (
            np.unique(np.arange(n)[at] // size) for n, at, size in zip(self.shape, key, self.chunks, strict=True)
        )
        self.reads.update(itertools.product(*touched))
        return self.array[key]


@pytest.mark.parametrize("chunks", [(1, 1, 32, 48), (5, 2, 20, 20)])
@pytest.mark.parametrize("through_dask", [False, True])
@pytest.mark.parametrize("name", [None, "a.tif", "a.zarr"])
def test_a_whole_run_reads_each_chunk_once(chunks, through_dask, name, tmp_path, rng, monkeypatch, float32):
    monkeypatch.setattr("napari_lowlight.arrays.slabs._SLAB_BYTES", 30_000)
    source = Counted(rng.poisson(20, (18, 2, 32, 48)).astype("u2"), chunks)
    result = enhance(da.from_array(source, chunks, meta=source.array[:0]) if through_dask else source, axes="ZCYX")
    if name:
        imwrite(tmp_path / name, result)
        result = imread(tmp_path / name)
    assert np.allclose(result, enhance(source.array, axes="ZCYX"), atol=1e-3)
    assert set(source.reads.values()) == {1}


@pytest.mark.parametrize("seed", range(8))
def test_lazy_equals_eager_for_any_axes_chunks_and_defects(seed, small_blocks, float32):
    rng = np.random.default_rng(seed)
    lengths = {
        "T": rng.choice([1, 5]),
        "Z": rng.choice([2, 9]),
        "Y": rng.choice([20, 270]),
        "X": 50,
        "S": 3 - seed % 2 * 2,
    }
    stack = rng.poisson(20, list(lengths.values())) + np.float32(300)
    stack[..., :4, :], stack[:, 1, 9:14, 20:30], stack[..., 7, 40, :] = 0, np.nan, 60_000
    order = rng.permutation(5)
    stack, axes = stack.transpose(order), "".join(np.array(list(lengths))[order])
    chunks = tuple(int(rng.integers(1 + n // 4, n + 1)) for n in stack.shape)
    options = {"model": "fluorescence", "axes": axes, "tile_size": 160}
    assert np.allclose(
        enhance(da.from_array(stack, chunks), **options), enhance(stack, **options), atol=1e-2, equal_nan=True
    )


@pytest.mark.skipif(sys.platform == "win32", reason="NTFS would allocate all 400 GB")
def test_a_memory_map_too_large_for_memory_is_lazy(tmp_path, rng):
    image = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u2", (200_000, 1024, 1024))  # sparse on disk
    image[:2] = rng.poisson(20, (2, 1024, 1024))
    result = enhance(np.asarray(image))
    assert isinstance(result, da.Array)
    assert np.allclose(result[0], enhance(image[:5])[0], atol=0.1)
    (tmp_path / "a.npy").unlink()


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
@pytest.mark.parametrize("other", ["another scene", "another exposure"])
def test_a_list_of_different_images_is_not_a_pyramid(other, container, lit, dark):
    small = shipped("chelsea.png")[:80, :120] if other == "another scene" else dark[::2, ::2]
    with pytest.raises(LowlightError, match="one at a time"):
        enhance([container(lit), container(small)])


@pytest.mark.parametrize("shrink", [np.mean, np.max, np.sum, lambda blocks, axis: blocks[:, :, 0, :, 0]])
def test_a_noisy_pyramid_is_one_however_it_was_made(shrink, rng):
    for stack in (dim_cells(2)[0], rng.poisson(0.5, (2, 512, 512))):
        assert len(enhance([stack, shrink(stack.reshape(2, 256, 2, 256, 2), axis=(2, 4))])) == 2
