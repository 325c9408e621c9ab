"""Outputs get the permissions of any new file in their folder."""

import os

import numpy as np
import pytest

from napari_lowlight import LowlightError, imwrite, load_model
from napari_lowlight.io.atomic import check_writable

IMAGE = np.arange(64, dtype=np.uint8).reshape(8, 8)


@pytest.fixture
def folder_modes(monkeypatch):
    """The mode that each new folder was asked to have."""
    modes, mkdir = {}, os.mkdir

    def recorded(path, mode=0o777, **options):
        mkdir(path, mode, **options)
        modes[os.path.basename(path)] = mode  # noqa: PTH119

    monkeypatch.setattr(os, "mkdir", recorded)
    return modes


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.zarr", "a.safetensors"])
def test_no_output_passes_through_a_folder_for_its_owner_alone(name, tmp_path, folder_modes):
    """Windows turns mode 0o700 into a rule that files inherit, and keep when they are moved."""
    for _ in range(2):  # the second time replaces the first
        if name.endswith(".safetensors"):
            load_model("fluorescence").copy().save(tmp_path / name)
        else:
            imwrite(tmp_path / name, IMAGE)
    assert any(folder.startswith(".partial-") for folder in folder_modes)
    assert set(folder_modes.values()) == {0o777}
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_refusal_is_not_taken_for_a_name_in_use(tmp_path, monkeypatch):
    """On Windows `tempfile` would go on trying other names for hours."""

    def refused(path, *_):
        raise PermissionError(13, "Access is denied", path)

    monkeypatch.setattr(os, "mkdir", refused)
    with pytest.raises(LowlightError, match="Access is denied"):
        check_writable(tmp_path / "a.png")
