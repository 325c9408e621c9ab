"""Which models there are. This needs no torch, so panels and the command line list them at once."""

import glob
import os
from pathlib import Path

import platformdirs

from ..errors import LowlightError
from ..io.paths import user_path

BUNDLED = ("photo", "fluorescence", "rfr-cl", "rfr-sd", "udcl")
SUFFIX = ".safetensors"


def user_folder() -> Path:
    """Where the Train panel saves. A model in this folder is known by its name."""
    chosen = os.environ.get("NAPARI_LOWLIGHT_MODELS")
    return user_path(chosen) if chosen else platformdirs.user_data_path("napari-lowlight") / "models"


def list_models() -> list[str]:
    """Name the bundled models, then your own.

    >>> list_models()[:2]
    ['photo', 'fluorescence']
    """
    own = sorted(path.stem for path in user_folder().glob(f"*{SUFFIX}"))
    return [*BUNDLED, *(name for name in own if name not in (*BUNDLED, "auto"))]


def locate(name_or_path: str | os.PathLike[str]) -> Path:
    if name_or_path in BUNDLED:
        return Path(__file__).parent / "weights" / f"{name_or_path}{SUFFIX}"
    for path in (user_path(name_or_path), user_folder() / f"{name_or_path}{SUFFIX}"):
        if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises for a name that is too long
            return path
    known = ", ".join(list_models())
    raise LowlightError(f"Unknown model {os.fspath(name_or_path)!r}: choose from {known}, or give a model file.")


def checkpoint_of(model_file: Path, number: int = 1) -> Path:
    """Runs on different images to one output each have their own number."""
    return model_file.with_name(f"{model_file.name}{'' if number == 1 else f'.{number}'}.checkpoint")


def checkpoints_of(model_file: Path) -> list[Path]:
    numbered = sorted(model_file.parent.glob(f"{glob.escape(model_file.name)}.[0-9]*.checkpoint"))
    return [path for path in (checkpoint_of(model_file), *numbered) if os.path.isfile(path)]  # noqa: PTH113
