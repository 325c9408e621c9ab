"""What `auto` chooses, what a photo model refuses, and the options that every interface shares."""

import inspect
import subprocess
import sys
import warnings

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from napari_lowlight import LowlightError, Picture, decompose, enhance, enhance_files, imread, imwrite, train
from napari_lowlight.options import FIELDS


def exif(**tags):
    result = Image.Exif()
    for name, value in tags.items():
        (result if name == "Make" else result.get_ifd(ExifTags.IFD.Exif))[ExifTags.Base[name]] = value
    return result


def pillow(**options):
    return lambda path, image: Image.fromarray(image).save(path, **options)


@pytest.mark.parametrize(
    ("name", "save", "grey", "model", "reason"),
    [
        ("a.png", pillow(), False, "photo", "colour picture"),
        ("a.png", pillow(), True, "fluorescence", "nothing says"),
        ("a.jpg", pillow(), True, "photo", "camera"),
        ("a.png", pillow(exif=exif(Make="Maker")), True, "photo", "camera"),
        ("a.tif", pillow(exif=exif(Make="Maker", FNumber=2.0).tobytes()), True, "photo", "camera"),
        ("a.tif", pillow(exif=exif(Make="Microscope maker").tobytes()), True, "fluorescence", "nothing says"),
        ("a.tif", pillow(dpi=(300, 300)), False, "photo", "colour picture"),
        ("a.tif", pillow(dpi=(254_000, 254_000)), False, "fluorescence", "calibrated"),
        ("a.tif", lambda path, image: tifffile.imwrite(path, image, imagej=True), False, "fluorescence", "format"),
        ("a.ome.tif", tifffile.imwrite, False, "fluorescence", "format"),
        ("a.zarr", imwrite, False, "fluorescence", "format"),
    ],
)
def test_a_file_is_judged_by_its_evidence(name, save, grey, model, reason, tmp_path, dark):
    save(tmp_path / name, dark[:48, :64, 0] if grey else dark[:48, :64])
    line = str(enhance_files(tmp_path / name, tmp_path / "out")).splitlines()[0]
    assert line.startswith(f"Model {model}, because")
    assert reason in line


@pytest.mark.filterwarnings("ignore:This grey image")
@pytest.mark.parametrize(
    ("change", "is_photo"),
    [
        (lambda rgb: rgb, True),
        (lambda rgb: rgb[..., [1, 1, 1]], True),
        (lambda rgb: np.dstack([rgb, np.full_like(rgb[..., 0], 128)]), True),
        (lambda rgb: rgb[..., 0], False),
        (lambda rgb: rgb[..., 0] / 255, False),
        (lambda rgb: rgb * np.array([1, 1, 0], "u1"), False),
        (lambda rgb: rgb[..., [0, 1, 2, 1]], False),
        (lambda rgb: Picture(rgb, "YXS", {"X": 90.0, "Y": 90.0}, {"X": "nm", "Y": "nm"}), False),
    ],
)
def test_doubt_means_measurement_for_enhance_and_train(change, is_photo, dark, lit):
    image = change(dark[:64, :64])
    lift = np.mean(enhance(image)[..., :3] if is_photo else enhance(image)) / np.mean(
        image[..., :3] if is_photo else image
    )
    assert lift > 2 if is_photo else lift == pytest.approx(1, rel=1e-3)
    assert train(image, change(lit[:64, :64]), steps=1, crop=32, batch=1).linear != is_photo


def test_only_8_bit_grey_without_evidence_gets_a_warning(dark):
    with pytest.warns(UserWarning, match='model="photo"') as caught:
        enhance(np.stack([dark[:32, :32, 0]] * 5))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        enhance(dark[:32, :32, 0], "fluorescence")
        enhance(dark[:32, :32, 0].astype("u2"))


@pytest.mark.parametrize("change", [lambda a: a / 127.5 - 1, lambda a: a.astype("i2") - 128, lambda a: a / 255 - 0.1])
def test_a_photo_model_refuses_negative_data(change, dark):
    with pytest.raises(LowlightError, match="in_range"):
        enhance(change(dark))
    black, white = change(np.array([0, 255]))
    result = enhance(change(dark), in_range=(black, white))
    assert np.abs((result - black) * (255 / (white - black)) - enhance(dark)).mean() < 0.6


def test_a_frame_beyond_the_others_range_is_right_or_refused(dark, lit):
    stack = np.stack([dark[:32, :32] / np.float32(100)] * 40)
    stack[1] = lit[:32, :32]
    assert enhance(stack)[1].max() > 100
    with pytest.raises(LowlightError, match="in_range"):
        enhance(da.from_array(stack))[1].compute()


def test_small_objects_above_white_are_not_flattened(dark):
    image = dark / np.float32(255)
    image[50:53, 50:53] = 800
    result = enhance(image)
    assert (result[50:53, 50:53] == 800).all()
    assert np.median(result) > 3 * np.median(image)


def test_every_interface_has_every_option(cli):
    for function in (enhance, decompose, enhance_files):
        parameters = inspect.signature(function).parameters
        assert {name: parameters[name].default for name in FIELDS} == {name: f.default for name, f in FIELDS.items()}
    for command in ("enhance", "decompose"):
        printed = cli(command, "--help")[1]
        assert all(name.replace("_", "-") in printed for name in FIELDS)
    assert all(f"{name} : " in enhance.__doc__ for name in FIELDS)


def test_options_take_numpy_values_and_name_a_misspelling(dark):
    enhance(dark, exposure=np.float32(0.5), strength=np.int64(1), tile_size=np.int64(256), in_range=np.array([0, 255]))
    with pytest.raises(LowlightError, match="no option 'strenght'"):
        enhance(dark, strenght=1)


def test_the_command_takes_neighbours(cli, tmp_path, rng):
    stack = rng.poisson(20, (5, 32, 32)).astype("u2")
    imwrite(tmp_path / "a.tif", stack)
    assert cli("enhance", tmp_path / "a.tif", "-o", tmp_path / "b.tif", "--neighbours", "none")[0] == 0
    assert np.array_equal(imread(tmp_path / "b.tif"), enhance(stack, neighbours=None))


HOST = """
import ctypes, os, random, sys, dask, dask.array as da, dask.callbacks, numpy as np, torch
import napari_lowlight as lowlight

def state():
    seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    hidden = [name for name, module in sys.modules.items() if module is None]
    return seeds, hidden, torch.get_num_threads(), torch.is_grad_enabled(), set(dask.callbacks.Callback.active)

def watched(block):
    assert not dask.callbacks.Callback.active
    return block

find = ctypes.CDLL.__getattr__
ctypes.CDLL.__getattr__ = lambda library, name: sys.exit(name) if name == "mallopt" else find(library, name)
before, image = state(), np.random.default_rng(0).integers(0, 256, (64, 64, 3), "u1")
lowlight.imwrite(sys.argv[1], lowlight.enhance(da.from_array(image // 8)).map_blocks(watched))
lowlight.train(image // 8, image, init="scratch", steps=1, crop=32)
assert state() == before
"""


def test_library_calls_leave_their_host_alone(tmp_path):
    subprocess.run([sys.executable, "-c", HOST, tmp_path / "a.zarr"], check=True)
