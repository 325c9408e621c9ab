"""Files that a released version wrote must keep opening. Never regenerate those in tests/data."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_lowlight import enhance, train

DATA = Path(__file__).with_name("data")
ROWS, COLUMNS = np.mgrid[:48, :64]
NORMAL = [np.dstack([ROWS * k, COLUMNS * 3, ROWS + COLUMNS]).astype(np.uint8) for k in (3, 5)]
LOW = [image // 8 for image in NORMAL]


@pytest.mark.parametrize(("name", "mean"), [("scene-retinex", 122.7), ("rfr", 81.6), ("pc-former", 89.9)])
def test_a_version_1_model_gives_the_same_picture(name, mean, float32):
    assert enhance(LOW[0], DATA / f"v1-{name}.safetensors").mean() == pytest.approx(mean, abs=0.5)


def test_a_version_1_checkpoint_resumes(tmp_path):
    shutil.copy(DATA / "v1.checkpoint", tmp_path / "m.safetensors.checkpoint")
    model = train(LOW, NORMAL, output=tmp_path / "m.safetensors", resume=True)
    assert model.card.training["steps"] == 4
