"""What `model="auto"` chooses, and why.

A tone curve on a measurement destroys it, while a photo left dark loses nothing. So evidence comes first,
and doubt means measurement.
"""

from typing import Any, NamedTuple

from ..arrays.axes import Layout
from ..arrays.colours import fourth_is_data, has_empty_colour
from ..arrays.picture import Picture
from ..arrays.units import LENGTHS, symbol_of

PHOTO, MEASUREMENT = "photo", "fluorescence"
_NO_EVIDENCE = "it is grey, and nothing says that it is from a camera"
_LARGEST_MICROSCOPE_PIXEL = 2  # µm; film scanners stop a little above it


class Choice(NamedTuple):
    model: str
    reason: str

    def __str__(self) -> str:
        return f"{self.model}, because {self.reason}"

    @property
    def in_doubt(self) -> bool:
        return self.reason == _NO_EVIDENCE


def choose_model(image: Any, layout: Layout) -> Choice:
    """`image` is an array or, with the evidence of its file, a `Picture`."""
    if isinstance(image, Picture) and (choice := by_evidence(image)):
        return choice
    if layout.colours == 1:
        return Choice(MEASUREMENT, _NO_EVIDENCE)
    if has_empty_colour(image, layout):
        return Choice(MEASUREMENT, "one of its colours is empty")
    if fourth_is_data(image, layout):
        return Choice(MEASUREMENT, "its fourth channel is no alpha")
    return Choice(PHOTO, "it is a colour picture")


def by_evidence(picture: Picture) -> Choice | None:
    unit = LENGTHS.get(symbol_of(picture.units.get("X", "")))
    if unit and (unit.size <= 1 or picture.scale.get("X", 1) * unit.size <= _LARGEST_MICROSCOPE_PIXEL):
        return Choice(MEASUREMENT, "it is calibrated in micrometres or less")
    if picture.origin == "microscope":
        return Choice(MEASUREMENT, "it is in a microscopy format")
    if picture.origin == "camera":
        return Choice(PHOTO, "it is from a camera")
    return None
