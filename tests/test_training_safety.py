"""Training loses no model or checkpoint, and its card claims no gain that is none."""

import numpy as np
import pytest

from napari_lowlight import LowlightError, imwrite, load_model, train
from napari_lowlight.training.loop import Trainer

QUICK = {"crop": 32, "batch": 2}


@pytest.fixture
def pairs(dark, lit):
    return [dark[:64, :64], dark[64:128, :64]], [lit[:64, :64], lit[64:128, :64]]


@pytest.fixture
def others(pairs):
    return tuple([image[::-1] for image in side] for side in pairs)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "my-model.safetensors"


def interrupted(images, output, **options):
    def interrupt(event):
        if getattr(event, "step", 0) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*images, steps=4, output=output, progress=interrupt, **QUICK, **options)


def test_only_a_repeat_of_the_same_run_replaces_a_model(pairs, others, output):
    train(*pairs, steps=1, output=output, **QUICK)
    first = train(*pairs, steps=2, output=output, **QUICK)
    unrelated = train(*others, steps=1, output=output, **QUICK)
    continued = train(*pairs, init=output, steps=1, output=output, **QUICK)
    assert [model.card.name for model in (first, unrelated, continued)] == ["my-model", "my-model-2", "my-model-3"]
    assert load_model(output).digest == first.digest


def test_an_output_is_never_one_of_the_images(pairs, tmp_path):
    imwrite(tmp_path / "photo.png", pairs[1][0])
    with pytest.raises(LowlightError, match="would overwrite the input"):
        train(*pairs, photos=tmp_path / "photo.png", steps=1, output=tmp_path / "photo.png")


def test_ctrl_c_within_a_step_leaves_a_checkpoint(pairs, output, monkeypatch):
    step = Trainer._step

    def pressed(trainer):
        if trainer.state.step == 2:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", pressed)
        train(*pairs, steps=4, output=output, **QUICK)
    assert train(*pairs, output=output, resume=True).digest == train(*pairs, steps=4, **QUICK).digest


def test_each_run_to_one_output_keeps_its_checkpoint(pairs, others, output):
    interrupted(pairs, output)
    interrupted(others, output, seed=1)
    assert [
        train(*images, output=output, resume=True).card.training["config"]["seed"] for images in (pairs, others)
    ] == [0, 1]
    assert sorted(path.name for path in output.parent.iterdir()) == ["my-model-2.safetensors", "my-model.safetensors"]


def test_a_run_that_ends_during_another_does_not_crash_it(pairs, output):
    def other_run(event):
        if event.done == 1 and getattr(event, "psnr", None) is not None:
            train(*pairs, steps=1, output=output, **QUICK)

    assert train(*pairs, steps=2, output=output, progress=other_run, **QUICK).path.exists()


def test_the_checkpoint_does_not_follow_the_working_folder(pairs, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    train(*pairs, steps=2, output="m.safetensors", progress=lambda _: monkeypatch.chdir(tmp_path / "elsewhere"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["elsewhere", "m.safetensors"]


def test_resuming_on_other_images_is_refused(pairs, others, output):
    interrupted(pairs, output)
    for images, options in [(others, {}), ((pairs[0], others[1]), {}), (pairs, {"validation": others})]:
        with pytest.raises(LowlightError, match="other images"):
            train(*images, output=output, resume=True, **options)


@pytest.mark.parametrize("recipe", ["supervised", "rfr-cl", "udcl"])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_12_bit_references_need_their_range(recipe, dtype, pairs):
    with pytest.raises(LowlightError, match="in_range"):
        train(pairs[0], [image.astype(dtype) * 16 for image in pairs[1]], recipe=recipe, steps=1, **QUICK)


def test_with_their_range_12_bit_references_score_like_8_bit_ones(pairs):
    deep = [np.rint(image * (4095 / 255)).astype("u2") for image in pairs[1]]
    cards = [train(*pairs, steps=1, **QUICK).card, train(pairs[0], deep, in_range=(0, 4095), steps=1, **QUICK).card]
    assert cards[0].training["psnr_before"] == pytest.approx(cards[1].training["psnr_before"], abs=0.02)


def test_a_reference_that_equals_its_input_is_refused(pairs):
    low = pairs[0]
    measured = low[0][..., 0].astype("u2")
    for images, options in [
        ((low, low), {}),
        ((low, [image / 255 for image in low]), {}),
        ((low, low), {"recipe": "udcl"}),
        (pairs, {"validation": (low, low)}),
        ((measured, measured * 7 + 100), {}),
    ]:
        with pytest.raises(LowlightError, match="equals"):
            train(*images, steps=1, **QUICK, **options)


def test_the_card_says_when_held_out_images_were_trained_on(pairs):
    assert "1 of them with a copy" in train(*([side[0]] * 2 for side in pairs), steps=1, **QUICK).card.summary
