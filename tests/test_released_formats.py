"""Files that a released version wrote must keep opening. Never regenerate those in tests/data."""

import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

from napari_lowlight import enhance, load_model, train

DATA = Path(__file__).with_name("data")
ROWS, COLUMNS = np.mgrid[:48, :64]
NORMAL = [np.dstack([ROWS * k, COLUMNS * 3, ROWS + COLUMNS]).astype(np.uint8) for k in (3, 5)]
LOW = [image // 8 for image in NORMAL]
CLEAN = [100 + 20 * (1 + np.sin(ROWS / k) * np.cos(COLUMNS / 7)) for k in (4, 6)]
NOISY = [
    np.rint(image + (ROWS * 7919 + COLUMNS * 104729 + ROWS * COLUMNS * 31) % 17 - 8).astype("u2") for image in CLEAN
]
STACKS = [[np.stack([np.roll(plane, k, 1) for k in range(3)]) for plane in side] for side in (NOISY, CLEAN)]
RESULTS = np.load(DATA / "v1-results.npz")  # whole images, from the release that wrote the files, in float32
EXPOSURE = 0.15  # given, since the rules for automatic exposure are no part of a model file


@pytest.mark.parametrize("name", ["scene-retinex", "rfr", "pc-former"])
def test_a_version_1_model_gives_the_same_picture(name, float32, tmp_path):
    result = enhance(LOW[0], DATA / f"v1-{name}.safetensors", exposure=EXPOSURE)
    assert np.abs(result.astype(int) - RESULTS[name]).max() <= 1
    assert (result != RESULTS[name]).mean() < 0.01
    load_model(DATA / f"v1-{name}.safetensors").copy().save(tmp_path / "again.safetensors")
    assert np.array_equal(enhance(LOW[0], tmp_path / "again.safetensors", exposure=EXPOSURE), result)


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
def test_a_version_1_denoiser_gives_the_same_stack(container, float32):
    stack = np.stack(NOISY * 3)
    stack[1, 9, 9] = 60_000
    assert np.allclose(enhance(container(stack), DATA / "v1-denoiser.safetensors"), RESULTS["denoiser"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "images", "result", "within"),
    [("v1", (LOW, NORMAL), "resumed", 1), ("v1-denoiser", (NOISY, CLEAN), "denoiser-resumed", 0.01)],
)
def test_a_version_1_checkpoint_resumes_to_the_same_model(name, images, result, within, tmp_path, float32, monkeypatch):
    monkeypatch.setattr("napari_lowlight.training.optimizers.has_bfloat16", lambda device: False)
    shutil.copy(DATA / f"{name}.checkpoint", tmp_path / "m.safetensors.checkpoint")
    model = train(*images, output=tmp_path / "m.safetensors", resume=True)
    assert model.card.training["steps"] == 4
    assert (
        np.abs(
            enhance(images[0][0], model, exposure="keep" if model.linear else EXPOSURE).astype(float) - RESULTS[result]
        ).max()
        <= within
    )
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


@pytest.mark.parametrize(("name", "within"), [("photo", 1), ("rfr", 1), ("denoiser", 0.01)])
def test_a_version_2_checkpoint_resumes_to_the_same_model(name, within, tmp_path, float32, monkeypatch):
    """Each stopped after two of four steps. That of RFR is still in its first phase."""
    monkeypatch.setattr("napari_lowlight.training.optimizers.has_bfloat16", lambda device: False)
    shutil.copy(DATA / f"v2-{name}.checkpoint", tmp_path / "m.safetensors.checkpoint")
    images = STACKS if name == "denoiser" else (LOW, NORMAL)
    model = train(*images, output=tmp_path / "m.safetensors", resume=True)
    result = enhance(images[0][0], model, exposure="keep" if model.linear else EXPOSURE)
    assert np.abs(result.astype(float) - np.load(DATA / "v2-results.npz")[name]).max() <= within
    assert (model.card.training["steps"], model.card.training["scores"][0][0]) == (4, 0)


def test_a_version_1_denoiser_can_be_fine_tuned():
    model = train(NOISY, CLEAN, init=DATA / "v1-denoiser.safetensors", steps=2, crop=32)
    assert enhance(NOISY[0], model).mean() == pytest.approx(NOISY[0].mean(), rel=1e-5)
