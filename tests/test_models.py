import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from napari_lowlight import LowlightError, enhance, list_models, load_model
from napari_lowlight.models.catalog import BUNDLED
from napari_lowlight.nets.rfr import WORKING_LEVEL
from napari_lowlight.nets.udcl import PAPER_SIZE, PCFormer


def as_tensor(image):
    return torch.tensor(image).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_model_has_a_card_and_survives_saving(name, tmp_path, dark):
    model = load_model(name).copy()
    assert model.card.name == name
    assert all([model.card.summary, model.card.data, model.card.terms, model.card.limits])
    model.save(tmp_path / "copy.safetensors")
    assert np.array_equal(enhance(dark, tmp_path / "copy.safetensors"), enhance(dark, name))


def test_own_models_are_known_by_name(own_models):
    load_model("photo").copy().save(own_models / "mine.safetensors")
    assert list_models() == [*BUNDLED, "mine"]
    assert load_model("mine").digest == load_model("photo").digest


@pytest.mark.parametrize("name", ["rfr-cl", "rfr-sd"])
def test_rfr_uses_its_reflectance(name, lit):
    network, image = load_model(name).network, as_tensor(lit[:96, :96]) * WORKING_LEVEL
    light = network.illumination(image)
    own, swapped = (network.synthesis(network.reflectance(x), light) for x in (image, image.flip(-1, -2)))
    assert (own - swapped).abs().mean() > 0.03


def test_the_generator_has_the_papers_size():
    network = PCFormer(**PAPER_SIZE)
    assert [(len(stage), stage[0].proj.in_features) for stage in network.stages] == [
        (2, 256),
        (4, 256),
        (4, 256),
        (2, 256),
    ]
    assert network(torch.rand(1, 3, 32, 40), torch.full((1, 1, 1, 1), 0.5)).shape == (1, 3, 32, 40)


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: good[: len(good) // 2],
        lambda good: good[:-100] + bytes(100),
        lambda good: b"",
        lambda good: pickle.dumps({"weights": 1}),
        lambda good: safetensors.torch.save({"weight": torch.zeros(1)}),
    ],
)
def test_a_damaged_file_is_named(damage, tmp_path):
    path = tmp_path / "broken.safetensors"
    path.write_bytes(damage(load_model("photo").path.read_bytes()))
    with pytest.raises(LowlightError, match=r"broken\.safetensors is damaged"):
        load_model(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"format_version": 99, "kind": "model", "sha256": ""})
    safetensors.torch.save_file({}, tmp_path / "new.safetensors", {"napari-lowlight": header})
    with pytest.raises(LowlightError, match="upgrade"):
        load_model(tmp_path / "new.safetensors")


def with_header(name, path, change):
    """A bundled model, with its header edited."""
    with safetensors.safe_open(load_model(name).path, "pt") as file:
        header = json.loads(file.metadata()["napari-lowlight"])
    change(header)
    tensors = safetensors.torch.load_file(load_model(name).path)
    safetensors.torch.save_file(tensors, path, {"napari-lowlight": json.dumps(header)})
    return path


@pytest.mark.parametrize(
    ("name", "part", "change"),
    [
        ("photo", "config", {"widths": [32, 64, 96, 10**6]}),  # terabytes, if it were built
        ("photo", "config", {"widths": [8] * 10**5}),
        ("photo", "config", {"scene_width": -4}),
        ("photo", "config", {"widths": None}),
        ("photo", "config", {"colour": 1}),
        ("udcl", "config", {"depths": [10**9, 2, 2, 2]}),
        ("udcl", "config", {"heads": [0, 4, 4, 2]}),
        ("rfr-cl", "config", {"decomposition": "other"}),
        ("photo", "card", {"training": 5}),
    ],
)
def test_a_header_that_does_not_fit_its_tensors_is_refused(name, part, change, tmp_path):
    with pytest.raises(LowlightError, match="damaged"):
        load_model(with_header(name, tmp_path / "m.safetensors", lambda header: header[part].update(change)))
