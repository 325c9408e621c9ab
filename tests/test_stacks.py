import numpy as np
import pytest
import xarray

from napari_lowlight import decompose, enhance, evaluate, imread
from napari_lowlight.arrays.axes import guess_axes
from napari_lowlight.samples import darken, dim_cells


@pytest.fixture(scope="module")
def cells():
    noisy, clean = dim_cells(4)
    return noisy[:, :128, :160], clean[:, :128, :160]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 64, 64), "ZYX"),
        ((2, 64, 64), "CYX"),
        ((64, 64, 2), "YXC"),
        ((64, 64, 5), "YXC"),
        ((9, 64, 64, 6), "ZYXC"),
        ((23, 64, 64, 3), "TYXS"),
        ((30, 2, 64, 64), "ZCYX"),
        ((2, 30, 64, 64), "CZYX"),
        ((5, 6, 7, 64, 64), "TZCYX"),
        ((5, 6, 7, 2, 64, 64), "QTZCYX"),
    ],
)
def test_axes_are_guessed_from_the_shape(shape, axes):
    assert guess_axes(shape) == axes


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_axes_does_not_matter(seed, dark, float32):
    stack = np.stack([dark[:40, :48], dark[40:80, :48] // 2, dark[80:120, :48], dark[:40, 48:96]]).reshape(
        2, 2, 40, 48, 3
    )
    order = np.random.default_rng(seed).permutation(5)
    result = enhance(stack.transpose(order), axes="".join("TZYXS"[i] for i in order))
    assert np.abs(result.astype(int) - enhance(stack, axes="TZYXS").transpose(order)).max() <= 1


def test_xarray_dims_name_the_axes(cells):
    labelled = xarray.DataArray(cells[0].transpose(1, 2, 0), {"time": [0, 5, 10, 15]}, ("y", "x", "time"))
    result = enhance(labelled)
    assert list(result.time) == [0, 5, 10, 15]
    assert np.array_equal(result.transpose("time", ...), enhance(cells[0], axes="TYX"))


def test_a_shared_gain_keeps_fades_and_empty_frames(lit):
    fade = np.stack([darken(lit, stops, seed=n) for n, stops in enumerate([5, 5, 6, 7])] + [np.zeros_like(lit)])
    shadows = (lit.max(-1) > 40) & (lit.max(-1) < 100)  # above them, the tone curve bends
    before, after = (stack[:, shadows].mean((1, 2)) for stack in (fade, enhance(fade)))
    assert after[0] > 3 * before[0]
    assert after / after[0] == pytest.approx(before / before[0], abs=0.05)
    assert np.ptp(enhance(fade[:4], shared_gain=False).mean((1, 2, 3))) < 0.2 * enhance(fade[0]).mean()


def test_decompose_works_on_stacks(cells):
    parts = decompose(cells[0])
    assert np.allclose(parts.reflectance * parts.relit, enhance(cells[0]), atol=1e-3)
    assert np.allclose(parts.reflectance * parts.illumination + parts.noise, cells[0], atol=1e-3)


def test_measured_data_is_denoised_in_its_own_units(cells):
    noisy, clean = cells
    result = enhance(noisy, axes="TYX")
    assert result.dtype == np.float32
    assert result.mean((1, 2)) - 100 == pytest.approx(noisy.mean((1, 2)) - 100, rel=0.005)
    assert evaluate(result, clean)["psnr"] > evaluate(noisy, clean)["psnr"] + 6


def test_offsets_and_channel_scales_change_nothing(cells, float32):
    plane = cells[0][0].astype(np.float64)
    result = enhance(np.stack([plane, plane * 200 + 5000, plane - 1000]), axes="CYX")
    assert np.allclose([(result[1] - 5000) / 200, result[2] + 1000], result[0], atol=0.02)


def test_hot_pixels_stay_put_and_harm_nothing(cells):
    hot = cells[0].copy()
    hot[:, 30, 30] = hot[:, 90, 5] = 65535
    result, others = enhance(hot, axes="TYX"), hot < 65535
    assert result[~others] == pytest.approx(65535, rel=0.001)
    assert np.abs(result - enhance(cells[0], axes="TYX"))[others].mean() < 0.05


def test_one_bright_plane_among_many_is_still_denoised(cells, rng):
    stack = np.repeat(cells[0][:1, :64, :64], 100, 0)
    clean = (cells[1][0, :64, :64] - 100) * 8
    stack[3] = rng.poisson(clean) + 100
    assert np.std(enhance(stack)[3] - 100 - clean) < 0.8 * np.std(stack[3] - 100.0 - clean)


@pytest.mark.parametrize("peak", [10, 20, 100, 2000])
@pytest.mark.parametrize("kind", ["spots", "discs"])
def test_integrated_intensity_is_kept(kind, peak, rng):
    distance = np.tile(np.hypot(*np.mgrid[-24:24, -24:24]), (5, 5))
    objects = peak * (np.exp(-(distance**2) / 8) if kind == "spots" else distance < 8)
    noisy = (rng.poisson(objects + 5) + rng.normal(100, 1.5, objects.shape)).round().astype(np.uint16)
    aperture = distance < (7 if kind == "spots" else 12)
    assert (enhance(noisy) - 105)[aperture].sum() == pytest.approx(objects[aperture].sum(), rel=0.05)


def test_pure_noise_grows_no_structures(rng):
    noise = (rng.poisson(5, (256, 256)) + 100).astype(np.uint16)
    assert np.abs(enhance(noise) - 105).max() < noise.std()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bacteria.png", 33.73),
        ("nuclei.tif", 24.20),
        ("w2s-0.tif", 32.73),
        ("w2s-1.tif", 29.01),
        ("w2s-2.tif", 39.17),
    ],
)
def test_real_microscopy(name, expected, shared):
    low, high = (imread(shared / "data/microscopy" / side / name) for side in ("low", "high"))
    assert evaluate(enhance(low), high, affine_fit=True)["psnr"] > expected - 0.1
