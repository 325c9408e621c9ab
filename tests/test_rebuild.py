"""The script that rebuilds the bundled models, on made-up data and with small batches."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
from PIL import Image
from scipy.ndimage import gaussian_filter

from napari_lowlight import imwrite, load_model
from napari_lowlight.samples import darken, dim_cells, shipped
from napari_lowlight.training.config import PRESETS


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    for preset in (preset for presets in PRESETS.values() for preset in presets.values()):
        for name, small in {"batch": 4, "crop": 32, "perceptual_weight": 0}.items():
            if name in preset:
                monkeypatch.setitem(preset, name, small)
    return importlib.import_module("rebuild_models")


@pytest.fixture
def data(tmp_path, lit):
    for number in (2, 5, 12):
        normal = lit[number : number + 48, :64]
        imwrite(tmp_path / f"lol/our485/high/{number}.png", normal)
        imwrite(tmp_path / f"lol/our485/low/{number}.png", darken(normal))
    noisy, clean = dim_cells(13)
    for plane, field in enumerate((1, 76, 81)):
        imwrite(tmp_path / f"w2s/images_avg1_8bit/input_avg1_{field:03}_0.tif", noisy[plane, :48, :48])
        imwrite(tmp_path / f"w2s/images_avg400_8bit/target_avg400_{field:03}_0.tif", clean[plane, :48, :48])
    smooth = gaussian_filter(clean[:, :120, :130] * 50, (0, 2, 2))
    imwrite(tmp_path / "cells/stack.tif", smooth)
    imwrite(tmp_path / "cells/plane.tif", smooth[0])
    (tmp_path / "photos").mkdir()
    Image.fromarray(shipped("coffee.png")).save(tmp_path / "photos/coffee.png")
    folders = {"lol": "lol", "w2s": "w2s", "photos": "photos", "micrographs": "cells"}
    return [f"--{option}={tmp_path / folder}" for option, folder in folders.items()]


def contents(path):
    with safetensors.safe_open(path, "np") as file:
        header, names = json.loads(file.metadata()["napari-lowlight"]), file.keys()
        return header, {name: file.get_tensor(name) for name in names}


@pytest.mark.parametrize(
    ("name", "said"),
    [("photo", "2 of the LOL training pairs"), ("fluorescence", "1 views of micrographs, 1 of stacks")],
)
def test_a_rebuilt_file_is_like_the_bundled_one(name, said, script, data, tmp_path):
    output = tmp_path / "rebuilt.safetensors"
    script.main([name, str(output), "--steps=1", *data])
    (header, tensors), (bundled_header, bundled) = contents(output), contents(load_model(name).path)
    assert {key: tensor.dtype for key, tensor in tensors.items()} == {key: t.dtype for key, t in bundled.items()}
    assert np.float16 in [tensor.dtype for tensor in tensors.values()]
    assert all(header[key] == bundled_header[key] for key in ("architecture", "config", "restorer"))
    assert header["card"]["data"].startswith(said)
    with pytest.raises(SystemExit):
        script.main([name, str(output), "--steps=1", *data])


def test_the_script_has_the_bundled_cards_and_lengths(script):
    for name, (recipe, presets, _) in script.STAGES.items():
        bundled, card = load_model(name).card, script.CARDS[name]
        assert all(getattr(card, part) == getattr(bundled, part) for part in ("name", "summary", "terms", "limits"))
        assert PRESETS[recipe][presets[-1]]["steps"] == bundled.training["steps"]
