"""Match the images of two folders by name."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..errors import LowlightError, listed
from .folders import find_images
from .paths import words_of

# Words that say which side of a pair a file is on, not which scene it shows.
_ROLES = frozenset(
    "low lowlight dark night noisy noise raw input in lq short under source src enhanced output result pred "
    "high normal bright day clean gt groundtruth ground truth target ref reference hq long label snr light".split()
)


class Pairing(NamedTuple):
    pairs: list[tuple[Path, Path]]
    unmatched: list[Path]

    def complete(self) -> list[tuple[Path, Path]]:
        """The pairs, if every file has its partner."""
        if self.unmatched:
            names = listed([Path(*path.parts[-2:]) for path in self.unmatched])
            raise LowlightError(f"No image of a matching name was found for {names}.")
        return self.pairs


def pair_folders(first: Path, second: Path) -> Pairing:
    """Match by name; failing that, without words like "low" and "gt" or a start and end that all names share."""
    sides = [
        {
            path: words_of(str(path.relative_to(root).with_suffix("")) if path != root else "")
            for path in find_images(root)
        }
        for root in (first, second)
    ]
    ends = [_shared_ends([_without_roles(words) for words in side.values()]) for side in sides]
    keys: list[Callable[[list[str], int], list[str]]] = [
        lambda words, _: words,
        lambda words, _: _without_roles(words),
        lambda words, side: _without_roles(words)[ends[side]] or words,
    ]
    pairs = {}
    for key in keys:
        groups: dict[tuple[str, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for number, side in enumerate(sides):
            for path, words in side.items():
                groups[tuple(key(words, number))][number].append(path)
        for left, right in groups.values():
            if len(left) == len(right) == 1:
                pairs[left[0]] = right[0]
                del sides[0][left[0]], sides[1][right[0]]
    ordered = [(path, pairs[path]) for path in find_images(first) if path in pairs]
    return Pairing(ordered, [*sides[0], *sides[1]])


def _without_roles(words: list[str]) -> list[str]:
    return [word for word in words if word not in _ROLES]


def _shared_ends(names: list[list[str]]) -> slice:
    """The part of a name between what all names start with and what they all end with."""
    head, tail = (len(os.path.commonprefix([name[::step] for name in names])) for step in (1, -1))  # noqa: RUF071
    return slice(head, -tail or None)
