"""What passes between the formats and their callers: the images of one file, and one job of writing them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..arrays.picture import Picture
from ..arrays.slabs import Report

LAZY_BYTES = 2**28  # a larger image is read piece by piece, if its format allows


@dataclass(frozen=True)
class Acquisition:
    """The images ("series") of a file, a store or a set of files. Each is read when it is asked for."""

    names: Sequence[str]
    read: Callable[[int], Picture]
    store: Path | None = None  # the OME-Zarr whose plates, wells and labels hold them
    remarks: Sequence[str] = ()  # what could not be read, where that is no reason to refuse the rest

    @classmethod
    def of(cls, picture: Picture) -> "Acquisition":
        return cls([picture.name], lambda _: picture)

    def __len__(self) -> int:
        return len(self.names)

    def holding(self, picture: Picture) -> "Acquisition":
        """The same file of one image, with this in its place."""
        return replace(self, read=lambda _: picture)

    def map(self, change: Callable[[Picture], Picture]) -> "Acquisition":
        return replace(self, read=lambda number: change(self.read(number)))


@dataclass(frozen=True)
class Writing:
    report: Report = lambda _: None
    keep_dtype: bool = False
    compress: bool = False
    remarks: list[str] = field(default_factory=list)  # what the format could not take along

    def each(self, images: Acquisition) -> Iterator[tuple[Picture, "Writing"]]:
        """The images one at a time, each with its share of the progress."""
        for number in range(len(images)):
            yield images.read(number), self._part(number / len(images), (number + 1) / len(images))

    def _part(self, start: float, stop: float) -> "Writing":
        return replace(self, report=lambda fraction: self.report(start + fraction * (stop - start)))
