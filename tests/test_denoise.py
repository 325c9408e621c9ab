"""`fluorescence`: neighbours help, defects stay, and nothing spoils anything else."""

import dask.array as da
import numpy as np
import pytest
import torch
import xarray
from scipy import ndimage

from napari_lowlight import LowlightError, decompose, enhance, enhance_files, imread, imwrite, load_model, train

OFFSET = 500
ROWS, COLUMNS = np.mgrid[:96, :112]


def specimen(seed=0, photons=30):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random(ROWS.shape), 3)
    return (field - field.min()) / np.ptp(field) * photons


def counted(light, seed=0):
    return (np.random.default_rng(seed).poisson(light) + OFFSET).astype("f4")


def error(result, light, where=...):
    return np.sqrt(np.mean((np.asarray(result) - OFFSET - light)[where] ** 2))


@pytest.fixture(scope="module")
def stack():
    return counted(np.stack([specimen()] * 7))


def test_enhance_is_the_network_on_seven_planes_with_the_flux_given_back(stack, float32):
    network = load_model("fluorescence").network
    for own, planes in [(3, range(7)), (0, [0, 0, 0, 0, 1, 2, 3]), (5, [2, 3, 4, 5, 6, 5, 5])]:
        raw = network(torch.from_numpy(stack[list(planes)])[None])[0, 0].numpy()
        assert np.allclose(enhance(stack)[own], raw + ndimage.gaussian_filter(stack[own] - raw, 8), atol=2e-3)


def test_neighbours_help(stack):
    assert error(enhance(stack), specimen()) < 0.7 * error(enhance(stack, neighbours=None), specimen())
    assert np.allclose(enhance(stack, neighbours=None)[2], enhance(stack[2]), atol=0.1)


@pytest.mark.parametrize(
    ("axes", "shape", "choice", "used"),
    [
        ("TZ", (2, 5), "auto", "Z"),
        ("TZ", (5, 4), "auto", "Z"),
        ("TZ", (5, 2), "auto", "T"),
        ("ZT", (1, 3), "auto", "T"),
        ("TZ", (2, 5), "T", "T"),
        ("PC", (5, 5), "auto", None),
        ("TZ", (2, 5), None, None),
    ],
)
def test_only_the_chosen_axis_is_read(axes, shape, choice, used, rng, float32):
    image = rng.poisson(20, (*shape, 32, 32)).astype("f4")
    before = enhance(image, axes=f"{axes}YX", neighbours=choice)
    image[0, 0] = rng.poisson(20, (32, 32))
    changed = np.abs(enhance(image, axes=f"{axes}YX", neighbours=choice) - before).max((2, 3)) > 1e-3
    assert [letter for axis, letter in enumerate(axes) if changed.any(1 - axis)[1:].any()] == list(used or "")


def test_positions_are_never_neighbours(stack, tmp_path):
    imwrite(tmp_path / "a.ome.tif", stack, axes="PYX")
    for image in (imread(tmp_path / "a.ome.tif"), xarray.DataArray(stack, dims=("position", "y", "x"))):
        assert np.array_equal(enhance(image), enhance(stack, neighbours=None))


def test_an_axis_that_is_not_there_is_named(stack):
    with pytest.raises(LowlightError, match="axes are ZYX"):
        enhance(stack, neighbours="T")


@pytest.mark.parametrize("channels", [2, 3, 4, 5, 8])
def test_channels_last_are_denoised_one_by_one(channels, float32):
    planes = [counted(specimen(seed), seed) * (seed + 1) * (seed != 1) for seed in range(channels)]
    assert np.allclose(
        enhance(np.dstack(planes).astype("u2")), np.dstack([enhance(plane) for plane in planes]), atol=0.01
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (3e9, 0), (1, -1e4), (0.01, 7)])
def test_units_change_nothing(scale, offset, stack, float32):
    image = stack.astype(float)
    image[..., :5], image[:, 40, 40] = 0, 60_000
    assert np.allclose((enhance(image * scale + offset) - offset) / scale, enhance(image), atol=0.02)


DEFECTS = {
    "margin": (COLUMNS < 8, 0),
    "margin of one pixel": (ROWS < 1, 0),
    "rotated margin": (COLUMNS + 0.15 * ROWS < 25, 0),
    "hole in a mosaic": ((abs(ROWS - 50) < 15) & (abs(COLUMNS - 50) < 20), 65535),
    "NaN block": ((ROWS < 40) & (COLUMNS < 40), np.nan),
    "scattered infinity": ((ROWS * 7 + COLUMNS * 13) % 53 == 0, np.inf),
    "hot pixels": ((ROWS % 23 == 0) & (COLUMNS % 29 == 5), 65535),
    "warm pixels": ((ROWS % 43 == 9) & (COLUMNS % 47 == 5), OFFSET + 200),
    "dead pixels": ((ROWS % 23 == 0) & (COLUMNS % 29 == 5), 0),
    "cosmic ray": ((ROWS // 2 == 20) & (COLUMNS // 2 == 20), 65535),
    "hot column": (COLUMNS == 77, 3000),
}


@pytest.mark.parametrize("defect", DEFECTS)
@pytest.mark.parametrize("planes", [slice(3, 4), slice(7)])
def test_a_defect_stays_and_its_surroundings_are_denoised(defect, planes, stack):
    (where, value), image = DEFECTS[defect], stack[planes].copy()
    image[:, where] = value
    result, near = enhance(image), ndimage.binary_dilation(where, iterations=8) & ~where
    assert np.array_equal(result[:, where], image[:, where], equal_nan=True)
    # Beside a margin half of the data is missing, as at the edge of the image.
    assert error(result, specimen(), (..., near)) < 2**0.5 * error(enhance(stack[planes]), specimen(), (..., near))


def test_a_margin_that_drifts_spoils_no_neighbour(stack):
    image = stack.copy()
    for number, plane in enumerate(image):
        plane[:, : 3 * number] = 0
    result, near = enhance(image), (image > 0) & (COLUMNS < 26)
    assert not result[image == 0].any()
    assert error(result, specimen(), near) < error(enhance(stack, neighbours=None), specimen(), near)


@pytest.mark.parametrize("model", ["fluorescence", "photo"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_mask_counts_as_nan_and_stays(model, lazy, stack):
    image, where = stack[:5] / 1000, DEFECTS["NaN block"][0]
    image[:, where] = -9999
    masked = np.ma.masked_equal(image, -9999)
    result = (
        enhance(da.from_array(masked, (2, 50, 50), asarray=False), model).compute() if lazy else enhance(masked, model)
    )
    assert np.array_equal(result.mask, masked.mask)
    assert (result.data[:, where] == -9999).all()
    assert np.allclose(result.filled(np.nan), enhance(masked.filled(np.nan), model), atol=5e-3, equal_nan=True)


@pytest.mark.parametrize("kind", ["few photons", "photomultiplier"])
def test_darkness_and_single_photons_are_no_defects(kind, rng):
    light = specimen(photons=0.3)
    image = (
        rng.poisson(light)
        if kind == "few photons"
        else rng.gamma(rng.poisson(light) + 1e-9) + rng.normal(0, 0.05, light.shape)
    )
    assert np.mean(enhance(image) == image.astype("f4")) < 0.001
    assert error(enhance(image) + OFFSET, light) < 0.2 * error(image + OFFSET, light)


@pytest.mark.parametrize("factor", [1e12, 1000, 1e-3, 0, -1, np.nan])
def test_no_plane_is_spoilt_by_another(factor, stack):
    image = stack.copy()
    image[3] *= factor
    assert error(enhance(image)[[2, 4]], specimen()) < error(enhance(stack[[2, 4]], neighbours=None), specimen())


def test_unrelated_planes_lose_little():
    light = np.stack([specimen(seed) for seed in range(8)])
    assert error(enhance(counted(light)), light) < 10 ** (0.3 / 20) * error(
        enhance(counted(light), neighbours=None), light
    )


@pytest.mark.parametrize("peak", [10, 1000])
def test_a_flash_stays_in_its_plane(peak):
    distance = np.tile(np.hypot(*np.mgrid[-16:16, -16:16]), (10, 10))
    light, spots = np.full((7, *distance.shape), 5.0), peak * np.exp(-(distance**2) / 8)
    light[3] += spots
    kept = (enhance(counted(light)) - OFFSET - 5)[:, distance < 7].sum(1) / spots[distance < 7].sum()
    assert kept[3] > 0.9
    assert np.abs(np.delete(kept, 3)).max() < 0.05


def test_the_layers_add_up_for_any_values(stack):
    image = stack - OFFSET - 15
    image[..., :60], image[0, 70, 70] = 0, 9000
    parts = decompose(image)
    assert np.allclose(parts.reflectance * parts.relit, enhance(image), rtol=1e-5, atol=1e-4)
    assert np.allclose(parts.reflectance * parts.illumination + parts.noise, image, rtol=1e-5, atol=1e-4)
    assert (parts.illumination > 0).all()


def test_a_video_is_denoised_along_time(tmp_path, rng, float32):
    imwrite(tmp_path / "a.mp4", rng.poisson(np.stack([specimen()] * 40)).astype("u1"))
    enhance_files(tmp_path / "a.mp4", tmp_path / "a.tif", "fluorescence")
    assert np.allclose(
        imread(tmp_path / "a.tif"), enhance(np.asarray(imread(tmp_path / "a.mp4")), "fluorescence"), atol=1e-3
    )


def test_fine_tuning_learns_a_new_kind_of_noise(rng):
    def streaked(light):
        return light + OFFSET + 14 * ndimage.convolve(rng.normal(size=light.shape), np.eye(7)[None] / 7)

    light, unseen = (np.stack([specimen(seed)] * 6) for seed in (1, 2))
    model = train(streaked(light), light * 40 + 3, steps=40, crop=48, batch=4)
    assert "over fluorescence" in model.card.summary
    image = streaked(unseen)
    assert error(enhance(image, model), unseen) < 0.8 * error(enhance(image), unseen)
