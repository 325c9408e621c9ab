"""A picture's record of how it was made."""

from functools import cache
from importlib.metadata import version


@cache
def software() -> str:
    return f"napari-lowlight {version('napari-lowlight')}"


def extended(history: str, record: str) -> str:
    return f"{history}\n{record}".lstrip()
