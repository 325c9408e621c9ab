"""What `evaluate` returns."""

from collections.abc import Iterable
from typing import Any

from ..errors import LowlightError


class Scores(dict[str, Any]):
    """The scores, with "nan_pixels" and "protocol". `planes` has the same for each plane.

    With a reference, "data_range" is a list if the channels differ in it, and "scaled_by" is there if the image was on
    another scale.
    """

    planes: dict[str, dict[str, Any]]


def plane_name(place: Iterable[tuple[str, int]]) -> str:
    """From axis letters and positions.

    >>> plane_name([("T", 3), ("C", 0)])
    'T3 C0'
    """
    return " ".join(f"{letter}{at}" for letter, at in place)


def check_shapes(image: Any, other: Any, role: str = "reference") -> None:
    if tuple(image.shape) != tuple(other.shape):
        raise LowlightError(f"The image has shape {tuple(image.shape)} but its {role} has {tuple(other.shape)}.")
