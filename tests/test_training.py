import threading

import dask.array as da
import numpy as np
import pytest
import safetensors.torch
import torch
from test_training_udcl import spotted_share

from napari_lowlight import LowlightError, enhance, evaluate, imwrite, load_model, train
from napari_lowlight.io.pairing import pair_folders
from napari_lowlight.progress import drain
from napari_lowlight.samples import darken, dim_cells, shipped
from napari_lowlight.training.api import training_job
from napari_lowlight.training.config import PRESETS, make_config

QUICK = {"crop": 48, "batch": 2}


@pytest.fixture(scope="module")
def pairs():
    photo = shipped("astronaut.png")[::2, ::2]
    normal = [photo[y : y + 80, x : x + 96] for y in (0, 80, 160) for x in (0, 120)]
    return [darken(image, seed=n) for n, image in enumerate(normal)], normal


@pytest.fixture(scope="module")
def vgg_file(tmp_path_factory):
    """VGG-19 with random weights, as a file that a user might name."""
    generator, weights, layer, inputs = torch.Generator().manual_seed(0), {}, 0, 3
    for width, depth in [(64, 2), (128, 2), (256, 4), (512, 4), (512, 4)]:
        for _ in range(depth):
            kernels = torch.randn(width, inputs, 3, 3, generator=generator) * (2 / (9 * inputs)) ** 0.5
            weights |= {f"features.{layer}.weight": kernels, f"features.{layer}.bias": torch.zeros(width)}
            layer, inputs = layer + 2, width
        layer += 1
    path = tmp_path_factory.mktemp("vgg") / "vgg19.safetensors"
    safetensors.torch.save_file(weights, path)
    return str(path)


def test_fine_tuning_learns_a_colour_cast(pairs):
    tinted = [(image * [1, 0.6, 1.4]).astype(np.uint8) for image in pairs[0]]
    model = train(tinted, pairs[1], steps=60, crop=64, batch=3)
    assert model.card.training["gain"] > 2
    assert "dB over photo" in model.card.summary


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("supervised", {"darkened_share": 0.3, "fluorescence_share": 0.1}),
        ("rfr-cl", {"decomposition_share": 0.4}),
        ("rfr-sd", {"decomposition_share": 0.4}),
        ("rfr-cl", {"decomposition": "none"}),
        ("rfr-cl", {"decomposition": "classical"}),
    ],
)
def test_paired_recipes_learn_from_scratch(recipe, options, pairs):
    def similarity_after(steps):
        model = train(*pairs, recipe=recipe, init="scratch", steps=steps, rate=2e-3, **QUICK, **options)
        results = [enhance(low, model, exposure=normal.mean() / 255) for low, normal in zip(*pairs, strict=True)]
        return evaluate(np.stack(results), np.stack(pairs[1]))["ssim"]

    assert similarity_after(50) > similarity_after(1) + 0.02


def test_udcl_learns_without_pairs(pairs, vgg_file):
    events = []
    options = {"init": "scratch", "steps": 40, "rate": 2e-3, "vgg_file": vgg_file, "validation": pairs}
    model = train(pairs[0][:3], pairs[1][3:], recipe="udcl", progress=events.append, **QUICK, **options)
    steps = [event.losses for event in events if getattr(event, "losses", None)]
    assert set(steps[0]) == {
        "adversarial",
        "critic",
        "pixel contrast",
        "patch contrast",
        "identity",
        "darkened identity",
    }
    for name in ("critic", "patch contrast"):
        assert np.mean([s[name] for s in steps[-10:]]) < np.mean([s[name] for s in steps[:10]])
    wall = shipped("chelsea.png")[180:260, 370:450]
    assert spotted_share(enhance(darken(wall, stops=3), model, exposure=wall.mean() / 255), wall) == 0


@pytest.mark.parametrize("ablation", [{"skips": False}, {"residual_blocks": False}])
def test_udcl_ablations_change_the_saved_network(ablation, pairs, tmp_path, dark):
    options = {
        "init": "scratch",
        "steps": 2,
        "pixel_contrast_weight": 0,
        "output": tmp_path / "m.safetensors",
    }
    train(*pairs, recipe="udcl", **QUICK, **options, **ablation)
    assert ablation.items() <= load_model(tmp_path / "m.safetensors").network.config.items()


@pytest.mark.parametrize(("recipe", "preset"), [(recipe, name) for recipe, names in PRESETS.items() for name in names])
def test_a_length_overrides_the_presets(recipe, preset):
    config = make_config(recipe, preset, minutes=1)
    assert (config.minutes, config.steps, config.epochs) == (1, None, None)


def test_a_lazy_16_bit_stack_trains_the_linear_model():
    noisy, clean = (stack[:, :96, :96] for stack in dim_cells(6))
    model = train(da.from_array(noisy, (1, 50, 50)), clean * 40, steps=5, **QUICK)
    assert model.linear
    assert model.card.training["psnr_after"] > 24
    assert enhance(noisy, model).mean() == pytest.approx(noisy.mean(), rel=1e-3)


def test_small_constant_and_nan_images_are_handled(pairs):
    low, normal = ([image / 255 for image in side] for side in pairs)
    low[0], normal[0] = low[0][:20, :9], normal[0][:20, :9]
    low[1][:], low[2][10:50] = 0.1, np.nan
    low[3], normal[3] = low[3][..., 0], normal[3][..., 0]
    assert np.isfinite(enhance(pairs[0][0] / 255, train(low, normal, steps=8, **QUICK))).all()


def test_one_pair_is_enough(pairs):
    assert "1 held-out" in train(pairs[0][0], pairs[1][0], steps=1, **QUICK).card.summary


@pytest.mark.parametrize(("recipe", "options"), [("supervised", {}), ("rfr-sd", {"decomposition_share": 0.7})])
def test_an_interrupted_run_resumes_to_the_same_weights(recipe, options, pairs, tmp_path):
    def interrupt(event):
        if getattr(event, "step", 0) == 3:
            raise KeyboardInterrupt

    options, output = {"recipe": recipe, "steps": 6, **QUICK, **options}, tmp_path / "m.safetensors"
    with pytest.raises(KeyboardInterrupt):
        train(*pairs, output=output, progress=interrupt, **options)
    assert not output.exists()
    resumed = train(*pairs, output=output, resume=True)
    assert resumed.digest == train(*pairs, **options).digest != train(*pairs, seed=1, **options).digest
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


def test_stop_keeps_a_model_and_a_checkpoint(pairs, tmp_path):
    stop = threading.Event()
    job = training_job(*pairs, recipe="supervised", output=tmp_path / "m.safetensors", stop=stop, **QUICK)
    model = drain(job, lambda event: getattr(event, "step", 0) == 2 and stop.set())
    assert (model.card.training["steps"], len(list(tmp_path.iterdir()))) == (2, 2)


@pytest.mark.parametrize("rate", [0.05, 1e12])
def test_a_bad_run_never_replaces_a_good_model(rate, pairs, tmp_path):
    output = tmp_path / "m.safetensors"
    good = train(*pairs, steps=1, output=output, **QUICK)
    try:
        assert train(*pairs, steps=14, rate=rate, output=output, **QUICK).path.name == "m-2.safetensors"
    except LowlightError as error:
        assert "diverged" in str(error)
    assert load_model(output).digest == good.digest


@pytest.mark.parametrize(
    ("low", "normal"),
    [
        (["low00001.png", "low00002.png"], ["normal00001.PNG", "normal00002.PNG"]),
        (["ant_low.tif", "b_low.tif"], ["ant_gt.tif", "b_gt.tif"]),
        (["1.jpg", "10.jpg"], ["001.png", "010.png"]),
        (["s1/x.png", "s2/x.png"], ["s1/x.png", "s2/x.png"]),
        (
            ["input_avg1_001_1.tif", "input_avg1_002_0.tif"],
            ["target_avg400_001_1.tif", "target_avg400_002_0.tif"],
        ),
        (["cell1_5ms.tif", "cell5_5ms.tif"], ["cell1_500ms.tif", "cell5_500ms.tif"]),
    ],
)
def test_pairs_are_matched_as_people_name_them(low, normal, tmp_path):
    expected = [(tmp_path / "a" / x, tmp_path / "b" / y) for x, y in zip(low, normal, strict=True)]
    for path in (path for pair in expected for path in pair):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert pair_folders(tmp_path / "a", tmp_path / "b").complete() == expected


def test_problems_are_named_before_the_first_step(pairs, tmp_path):
    low, normal = pairs
    for name in ("a/1.png", "a/2.png", "b/1.png"):
        imwrite(tmp_path / name, low[0])
    (tmp_path / "empty").mkdir()
    for arguments, options, cause in [
        ((tmp_path / "empty", tmp_path / "b"), {}, "no images in"),
        ((tmp_path / "a", tmp_path / "b"), {}, r"matching name was found for a.2\.png"),
        ((low, normal[:2]), {}, "6 low images but 2"),
        ((low[0], normal[0][:50]), {}, "differs in size"),
        ((low[0] * 0, normal[0]), {}, "constant or NaN"),
        (pairs, {"output": tmp_path / "a/1.png/m.safetensors"}, "Cannot write"),
        (pairs, {"init": "udcl"}, "another network"),
        (pairs, {"crop": 50}, "crop=50"),
        (pairs, {"speed": 2}, "no such setting"),
        (pairs, {"recipe": "gan"}, "Unknown recipe"),
        (pairs, {"resume": True, "output": tmp_path / "m.safetensors"}, "no checkpoint"),
    ]:
        with pytest.raises(LowlightError, match=cause):
            train(*arguments, steps=1, **options)
