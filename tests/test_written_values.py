"""Every value is written faithfully, or the format is refused. Pillow and tifffile read what we wrote."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_lowlight import LowlightError, Picture, enhance, imread, imwrite


def beads(background, peak):
    image = np.full((128, 128), float(background))
    image[20:23, 20:23] = peak
    return image


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i8", "u4", ">u2"])
@pytest.mark.parametrize("background", [0, 100])
def test_png_keeps_sparse_bright_objects(dtype, background, tmp_path):
    imwrite(tmp_path / "a.png", beads(background, 4000).astype(dtype))
    assert np.array_equal(Image.open(tmp_path / "a.png"), beads(background, 4000))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_denoised_picture_goes_back_to_its_own_depth(dtype, tmp_path, rng):
    imwrite(tmp_path / "a.png", rng.poisson(beads(0.5, 200)).astype(dtype))
    result = enhance(imread(tmp_path / "a.png"), "fluorescence")
    imwrite(tmp_path / "b.png", result)
    written = np.asarray(Image.open(tmp_path / "b.png"))
    assert written.dtype == dtype
    assert np.abs(written - result.clip(0)).max() <= 0.5


def test_a_16_bit_picture_can_be_saved_in_8_bits(tmp_path, lit, dark):
    for image in (lit * np.uint16(256) + 99, dark // 4 * np.uint16(257)):
        imwrite(tmp_path / "a.bmp", image)
        assert np.abs(Image.open(tmp_path / "a.bmp") - image / 257).max() <= 0.5


@pytest.mark.parametrize(
    ("name", "image", "instead"),
    [
        ("a.jpg", np.linspace(0, 300, 400).reshape(20, 20), ".png"),
        ("a.webp", beads(100, 4000).astype("u2"), ".png"),
        ("a.bmp", beads(100, 60_000).astype("u2"), ".png"),
        ("a.png", beads(100, -20), ".tif"),
        ("a.png", beads(100, 70_000), ".tif"),
        ("a.png", beads(100, np.inf), ".tif"),
        ("a.png", beads(0.4, 1.3), ".tif"),
        ("a.png", beads(1e-9, 1e-8), ".tif"),
        ("a.jpg", beads(0.001, 0.003), ".tif"),
        ("a.ome.tif", np.eye(20, dtype="i8"), ".zarr"),
        ("a.webp", np.zeros((2, 17_000, 3), "u1"), ".tif"),
        ("a.mp4", Picture(np.zeros((2, 16, 16, 3), "u1"), "TYXS", {"T": 3600.0}, {"T": "s"}), ".tif"),
    ],
)
def test_a_refusal_names_a_format_that_works(name, image, instead, tmp_path):
    with pytest.raises(LowlightError, match=f"use {instead}"):
        imwrite(tmp_path / name, image)
    assert not list(tmp_path.iterdir())
    imwrite(tmp_path / f"b{instead}", image)
    assert np.allclose(imread(tmp_path / f"b{instead}"), image, atol=0.5 * (instead == ".png"))


@pytest.mark.parametrize("seed", range(40))
def test_tiff_keeps_any_array(seed, tmp_path):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 4, 5, 9], rng.integers(2, 6))
    image = rng.uniform(0, 120, shape).astype(rng.choice(["u1", "i1", ">u2", "i2", "u4", "i8", "f2", "f4", "f8"]))
    imwrite(tmp_path / "a.tif", image)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), image)
