"""Datasets, simulations and optimisers, each against something other than itself."""

import io
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
import torch._dynamo  # these tests load it, and that must come before any test opens a window: see docs/contributing.md
import torch.nn.functional as F
from PIL import Image

from napari_lowlight import LowlightError, load_model, train
from napari_lowlight.nets.base import Place, Region
from napari_lowlight.samples import dim_cells
from napari_lowlight.training import sources
from napari_lowlight.training.datasets.base import Mix
from napari_lowlight.training.datasets.crops import Crops, framed
from napari_lowlight.training.datasets.stacks import Stacks
from napari_lowlight.training.optimizers import AdamW
from napari_lowlight.training.simulation.camera import Darkness, darkened
from napari_lowlight.training.simulation.draws import Draws
from napari_lowlight.training.simulation.jpeg import compressed
from napari_lowlight.training.simulation.microscope import MIDDLE, measured
from napari_lowlight.training.simulation.specimens import drawn
from napari_lowlight.training.validation import ReferenceValidation

QUICK = {"crop": 32, "batch": 2}


def as_batch(image, count=1):
    return torch.tensor(image / 255).float().permute(2, 0, 1).expand(count, -1, -1, -1)


def test_adamw_equals_torchs():
    ours, *gradients = torch.randn(6, 5, generator=torch.Generator().manual_seed(0)).unbind()
    theirs, optimizer = ours.clone(), AdamW([ours], 0.1, (0.5, 0.999))
    torchs = torch.optim.AdamW([theirs], 0.01, (0.5, 0.999), weight_decay=0.1)
    for theirs.grad in gradients:
        optimizer.step({ours: theirs.grad}, torch.tensor(0.01))
        torchs.step()
    assert torch.allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("size", "shares", "expected"),
    [(6, (0.06, 0.3), (0.06, 0.3, 0.64)), (33, (18 / 33, 0), (18 / 33, 0, 15 / 33)), (1, (0.7, 0.7), (0.7, 0.3, 0))],
)
def test_a_mix_keeps_its_shares(size, shares, expected, rng):
    mix = Mix(size, "c", a=shares[0], b=shares[1])
    kinds = np.repeat(range(3), list(mix.counts.values()))
    chosen = np.stack([mix.choose(rng) for _ in range(2000)])
    assert np.bincount(kinds[chosen].ravel(), minlength=3) / chosen.size == pytest.approx(expected, abs=0.02)
    assert (np.diff(chosen) > 0).all()
    assert len(kinds) <= size + 2


def test_places_on_the_device_give_the_same_region():
    places, scene = [Place(3, 40, 100, 90), Place(0, 7, 32, 500)], torch.arange(8192.0).view(2, 1, 64, 64).sin()
    crops = Crops(torch.empty(2, 3, 32, 32), scene, torch.tensor(places).float())
    assert torch.equal(crops.region.sample(scene), Region(places, (32, 32)).sample(scene))


@pytest.mark.parametrize("side", [32, 80])
def test_a_simulated_crop_has_the_thumbnail_of_its_mosaic(side, lit):
    pixels = as_batch(lit[:side, :side], 12)
    crops = framed(pixels, pixels, Draws.seeded(0)).low
    assert len(set(crops.places[:, 2].tolist())) > 2
    for thumbnail, (_, _, height, width) in zip(crops.thumbnails, crops.places.int().tolist(), strict=True):
        mosaic = np.pad(pixels[0], [(0, 0), (0, height - side), (0, width - side)], "symmetric")
        assert torch.allclose(thumbnail, F.adaptive_avg_pool2d(torch.from_numpy(mosaic), 64), atol=1e-5)


def test_simulated_jpeg_loses_as_much_as_a_real_one(lit):
    def error_at(quality):
        Image.fromarray(lit[:75, :90]).save(file := io.BytesIO(), "JPEG", quality=quality)
        return np.abs(np.asarray(Image.open(file), float) - lit[:75, :90]).mean() / 255

    photos = as_batch(lit[:75, :90], 16)
    errors = (compressed(photos, Draws.seeded(0).of(16)) - photos).abs().mean((1, 2, 3))
    assert error_at(99) < errors.min() < errors.max() < error_at(40)


def test_darkened_photos_span_all_exposures_and_stay_in_range(lit):
    photos = torch.cat([as_batch(lit[:40, :56], 100), torch.zeros(8, 3, 40, 56), torch.ones(8, 3, 40, 56)])
    state = torch.get_rng_state()
    low, normal = darkened(photos, Darkness(), Draws.seeded(0))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(images.min() >= 0 and images.max() <= 1 for images in (low, normal))
    gains = (normal.mean((1, 2, 3)) / low.mean((1, 2, 3)))[:100]
    assert gains.quantile(0.05) == pytest.approx(1, abs=0.05)
    assert gains.quantile(0.9) > 8


def test_the_bundled_denoiser_removes_the_simulated_noise_which_has_no_bias():
    draws = Draws.seeded(0).of(48)
    noisy, clean = measured(drawn(48, draws), draws)
    network, batch = load_model("fluorescence").network, Stacks.of(noisy, clean)
    left = batch.noise + network.correction(batch.features)
    assert torch.allclose(left, network(noisy) - clean, atol=1e-4)
    deviation = (noisy[:, MIDDLE] - clean).std((1, 2, 3))
    assert (left.std((1, 2, 3)) / deviation).median() < 0.4
    assert (batch.noise.mean((1, 2, 3)) / deviation).median().abs() < 0.03


def test_settings_for_photos_are_refused_for_measurements():
    with pytest.raises(LowlightError, match="tinted_share is for photo models"):
        train(*(stack[:, :48, :48] for stack in dim_cells(2)), tinted_share=0.5, steps=1)


def test_a_file_is_opened_once_for_all_its_series(tmp_path, monkeypatch):
    for name, stack in zip(("low.ome.tif", "high.ome.tif"), dim_cells(5), strict=True):
        with tifffile.TiffWriter(tmp_path / name) as file:
            for plane in stack:
                file.write(plane[:48, :48])
    opened, open_images = [], sources.open_images
    monkeypatch.setattr(sources, "open_images", lambda path: opened.append(path.name) or open_images(path))
    model = train([tmp_path / "low.ome.tif"], [tmp_path / "high.ome.tif"], steps=2, **QUICK)
    assert (opened, model.card.data[:8]) == (["low.ome.tif", "high.ome.tif"], "4 planes")


def resumed(tmp_path, meanwhile=lambda: None):
    def interrupt(event):
        if getattr(event, "step", 0) == 2:
            raise KeyboardInterrupt

    images, output = [stack[:, :48, :48] for stack in dim_cells(2)], tmp_path / "m.safetensors"
    with pytest.raises(KeyboardInterrupt):
        train(*images, steps=3, output=output, progress=interrupt, **QUICK)
    meanwhile()
    return train(*images, output=output, resume=True)


def test_a_resumed_run_can_still_fall_back_on_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(ReferenceValidation, "least_gain", 50)
    model = resumed(tmp_path)
    assert (model.digest, model.card.training["gain"]) == (load_model("fluorescence").digest, 0)


def test_scores_of_an_earlier_validation_do_not_count_towards_the_gain(tmp_path, monkeypatch):
    def revise(of=ReferenceValidation.of):
        monkeypatch.setattr(ReferenceValidation, "of", lambda *sets: replace(of(*sets), revision=7))

    assert "over step 2" in resumed(tmp_path, revise).card.summary
