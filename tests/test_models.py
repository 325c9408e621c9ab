import importlib.util
import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from napari_lowlight import LowlightError, enhance, list_models, load_model
from napari_lowlight.models.catalog import BUNDLED
from napari_lowlight.nets.rfr import WORKING_LEVEL
from napari_lowlight.nets.scene_retinex import SceneRetinex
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


def test_the_network_matches_the_prototype(shared, dark, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    spec = importlib.util.spec_from_file_location("prototype", shared / "study/nets.py")
    prototype = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(prototype)
    weights = safetensors.torch.load_file(shared / "study/weights/photo.safetensors")
    theirs, ours = prototype.SceneRetinex(), SceneRetinex()
    theirs.load_state_dict(weights)
    ours.load_state_dict({name: value for name, value in weights.items() if ".exposure." not in name})
    arguments = as_tensor(dark), torch.full((1, 1, 1, 1), 0.45)
    with torch.no_grad():
        assert (ours(*arguments) - theirs(*arguments)).abs().max() < 0.5 / 255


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
