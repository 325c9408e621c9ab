"""The one error that users see."""

import importlib
from types import ModuleType


class LowlightError(ValueError):
    """Input that cannot be processed. The message is one sentence that names the cause."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LowlightError(
            f'{purpose} needs {module.split(".")[0]}: run pip install "napari-lowlight[{extra}]", '
            f'or pip install ".[{extra}]" in a clone.'
        ) from error
