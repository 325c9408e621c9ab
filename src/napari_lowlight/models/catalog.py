"""Which models there are. This needs no torch, so panels and the command line list them at once."""

import os
from pathlib import Path

import platformdirs

from ..errors import LowlightError

BUNDLED = ("photo", "fluorescence", "rfr-cl", "rfr-sd", "udcl")
SUFFIX = ".safetensors"


def user_folder() -> Path:
    """Where the Train panel saves. A model in this folder is known by its name."""
    chosen = os.environ.get("NAPARI_LOWLIGHT_MODELS")
    return Path(chosen) if chosen else platformdirs.user_data_path("napari-lowlight") / "models"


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
    for path in (Path(name_or_path).expanduser(), user_folder() / f"{name_or_path}{SUFFIX}"):
        if path.is_file():
            return path
    known = ", ".join(list_models())
    raise LowlightError(f"Unknown model {os.fspath(name_or_path)!r}: choose from {known}, or give a model file.")


def checkpoint_of(model_file: Path) -> Path:
    return model_file.with_name(f"{model_file.name}.checkpoint")
