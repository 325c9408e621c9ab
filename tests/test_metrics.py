import itertools

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import metrics

from napari_lowlight import LowlightError, evaluate, imread
from napari_lowlight.samples import shipped

PAPERS = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}


@pytest.fixture
def pair(rng):
    reference = shipped("chelsea.png")
    return (reference + rng.normal(0, 12, reference.shape)).clip(0, 255).astype(np.uint8), reference


def test_scores_equal_scikit_images(pair):
    image, reference = pair
    scores = evaluate(image, reference)
    assert scores["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(reference, image), abs=1e-4)
    assert scores["ssim"] == pytest.approx(metrics.structural_similarity(*pair, channel_axis=-1, **PAPERS), abs=1e-4)
    assert scores["nrmse"] == pytest.approx(metrics.normalized_root_mse(reference, image), abs=1e-5)


def test_12_bit_data_is_not_flattered(pair):
    scores = evaluate(*(image.astype(np.uint16) * 16 for image in pair))
    assert scores["data_range"] == 4095
    assert scores["psnr"] == pytest.approx(evaluate(*pair)["psnr"], abs=0.05)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("store", [lambda a: a / 255, lambda a: a.astype("f4"), lambda a: a.astype("u2") * 257])
def test_either_side_may_be_stored_another_way(store, which, pair):
    mixed = [store(image) if side == which else image for side, image in enumerate(pair)]
    assert evaluate(*mixed)["psnr"] == pytest.approx(evaluate(*pair)["psnr"], abs=1e-3)


def test_options_are_explicit_and_labelled(pair):
    image, reference = pair
    assert evaluate(reference * 0.5, reference)["psnr"] < 15
    matched = evaluate(reference * 0.5, reference, match_mean=True, grey_ssim=True)
    assert (matched["psnr"] > 80, matched["protocol"]) == (True, "mean matched; grey SSIM")
    fitted = evaluate(reference * 7.0 + 900, reference, affine_fit=True)
    assert (fitted["psnr"] > 80, fitted["protocol"]) == (True, "affine fit")
    assert evaluate(image, reference, grey_ssim=True)["ssim"] > evaluate(image, reference)["ssim"]


def test_stacks_are_scored_by_plane(pair):
    image, reference = np.stack(pair), np.stack([pair[1]] * 2)
    scores = evaluate(image, reference)
    assert scores["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(reference, image), abs=1e-4)
    assert [plane["ssim"] for plane in scores.planes.values()] == pytest.approx([evaluate(*pair)["ssim"], 1])


def test_nan_is_left_out_and_counted(pair):
    image = pair[0].astype(np.float32)
    image[:100] = np.nan
    scores, rest = evaluate(image, pair[1]), evaluate(pair[0][100:], pair[1][100:])
    assert scores["nan_pixels"] == 100 * image.shape[1]
    assert (scores["psnr"], scores["ssim"]) == pytest.approx((rest["psnr"], rest["ssim"]), abs=1e-4)


def test_niqe_needs_no_reference(pair):
    noisy, clean = pair
    blurred = ndimage.gaussian_filter(clean, (3, 3, 0))
    assert evaluate(clean)["niqe"] < min(evaluate(noisy)["niqe"], evaluate(blurred)["niqe"]) - 1


@pytest.mark.parametrize(
    ("name", "expected"), [("high/1", 5.082), ("high/111", 4.709), ("high/780", 4.907), ("low/1", 6.426)]
)
def test_niqe_matches_published_values(name, expected, shared):
    scores = evaluate(
        imread(shared / f"data/lol/eval15/{name}.png"), niqe_model=shared / "data/niqe/niqe_pris_params.npz"
    )
    assert scores["niqe"] == pytest.approx(expected, abs=0.1)


def test_lpips_names_its_backbone(pair):
    noisy, clean = (image[:96, :96] for image in pair)
    try:
        same = evaluate(clean, clean, metrics=["lpips"])
    except LowlightError as error:
        pytest.skip(str(error))
    assert (same["lpips"], same["protocol"]) == (0, "plain; LPIPS on VGG-16")
    assert (
        0.05
        < evaluate(noisy, clean, metrics=["lpips"])["lpips"]
        < evaluate(clean[::-1], clean, metrics=["lpips"])["lpips"]
    )


@pytest.mark.parametrize(
    ("shapes", "options", "cause"),
    [
        ([(20, 20), (20, 21)], {}, r"shape \(20, 20\) but its reference has \(20, 21\)"),
        ([(8, 20), (8, 20)], {}, "SSIM needs at least 11 x 11"),
        ([(50, 50)], {}, "NIQE needs at least"),
        ([(50, 50)], {"metrics": ["psnr"]}, "Without a reference"),
        ([(50, 50), (50, 50)], {"metrics": ["fid"]}, "Choose metrics"),
        ([(200, 200)], {"niqe_model": __file__}, "not a NIQE model"),
    ],
)
def test_bad_input_is_named(shapes, options, cause, rng):
    with pytest.raises(LowlightError, match=cause):
        evaluate(*(rng.random(shape) for shape in shapes), **options)


def beads(background, peak):
    image = np.full((256, 256), background)
    image[20::100, 20::100] = peak
    return image


STORES = {
    "u1": lambda a: a,
    "cast to u2": lambda a: a.astype("u2"),
    "cast to i8": lambda a: a.astype("i8"),
    "cast to f4": lambda a: a.astype("f4"),
    "16 bits": lambda a: a.astype("u2") * 257,
    "16 bits, big-endian": lambda a: (a.astype("u2") * 257).astype(">u2"),
    "16 bits in floats": lambda a: a * np.float32(257),
    "unit": lambda a: a / 255,
}


@pytest.mark.parametrize("kind", ["lit", "dark", "nearly black", "sparse"])
def test_equal_pictures_score_as_equal_in_any_two_dtypes(kind, lit):
    picture = {"lit": lit, "dark": lit // 8, "nearly black": lit // 200, "sparse": beads(0, 200).astype("u1")}[kind]
    for (first, one), (second, other) in itertools.product(STORES.items(), repeat=2):
        if one(picture).dtype.name != other(picture).dtype.name:  # one dtype is one scale
            assert evaluate(one(picture), other(picture), metrics=["psnr"])["psnr"] > 120, (first, second)


@pytest.mark.parametrize("store", ["cast to u2", "cast to f4", "16 bits", "unit"])
def test_a_dark_picture_is_not_taken_for_another_scale(store, lit):
    dark, expected = lit // 16, metrics.peak_signal_noise_ratio(lit, lit // 16)
    assert evaluate(STORES[store](dark), lit)["psnr"] == pytest.approx(expected, abs=1e-3)
    assert evaluate(dark, STORES[store](lit))["psnr"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("data_range", [1, 255])
@pytest.mark.parametrize("order", [1, -1])
def test_a_data_range_is_obeyed_in_the_units_that_it_fits(data_range, order, pair):
    scores = evaluate(*(pair[0] / 255, pair[1])[::order], data_range=data_range)
    assert (scores["psnr"], scores["data_range"]) == (pytest.approx(evaluate(*pair)["psnr"], abs=1e-3), data_range)


def test_a_sparse_reference_sets_its_own_range():
    reference = beads(0, 3000).astype("f4")
    scores = evaluate(reference + 1, reference)
    assert (scores["data_range"], scores["psnr"]) == (4095, pytest.approx(20 * np.log10(4095)))
    assert evaluate(reference + 1, reference.astype("u2"), data_range=100)["psnr"] == pytest.approx(40)


def test_an_ambiguous_scale_is_refused_until_it_is_given(lit):
    twelve_bits = np.rint(lit * (4095 / 255)).astype("u2")
    for sides in ((lit, twelve_bits), (twelve_bits, lit)):
        with pytest.raises(LowlightError, match="ambiguous"):
            evaluate(*sides)
        assert evaluate(*sides, data_range=4095)["psnr"] > 80


@pytest.mark.parametrize("affine_fit", [False, True])
def test_lazy_scores_equal_eager_ones(affine_fit, rng):
    reference = rng.integers(0, 200, (40, 24, 24), "u2")
    reference[1] *= 20
    image = reference + rng.normal(0, 3, reference.shape)
    scores = evaluate(image, reference, affine_fit=affine_fit)
    assert evaluate(da.from_array(image, 7), da.from_array(reference, 9), affine_fit=affine_fit) == scores
    assert scores["data_range"] == pytest.approx(np.ptp(np.percentile(reference, [0.1, 99.9])) if affine_fit else 4095)


@pytest.mark.parametrize("which", [0, 1])
def test_masked_pixels_are_left_out(which, pair):
    sides = [image.astype("i2") for image in pair]
    sides[which][:100] = -9999
    sides[which] = np.ma.masked_equal(sides[which], -9999)
    scores = evaluate(*sides)
    assert scores["psnr"] == pytest.approx(evaluate(pair[0][100:], pair[1][100:])["psnr"], abs=1e-4)
    assert scores["nan_pixels"] == 100 * pair[0].shape[1]


def test_each_channel_has_its_own_range(pair):
    image, reference = (np.stack([side[..., 0], side[..., 1] * np.uint16(257)]) for side in pair)
    scores = evaluate(image, reference, axes="CYX")
    alone = [evaluate(pair[0][..., channel], pair[1][..., channel])["psnr"] for channel in (0, 1)]
    assert scores["data_range"] == [255, 65535]
    assert [plane["psnr"] for plane in scores.planes.values()] == pytest.approx(alone, abs=1e-3)
