"""Which files of LOL and W2S are for training, and which for validation."""

from collections.abc import Iterable
from pathlib import Path

from napari_lowlight.io.pairing import pair_folders

Sides = tuple[list[Path], list[Path]]

# The numbers of 12 scenes that no other training pair shows.
_LOL_VALIDATION = frozenset([
    12, 35, 36, 38, 171, 172, 173, 227, 228, 229, 481, 482, 501, 537, 575, 576, 624, 625, 626, 674, 675, 714, 715,
    751, 752,
])  # fmt: skip
# Half of the training scenes, as first and last numbers. `udcl` sees only their dark images, and the others' lit ones.
_LOL_DARK_SCENES = (
    (5, 16), (33, 46), (50, 52), (63, 64), (69, 76), (80, 82), (87, 100), (127, 142), (147, 152), (174, 201),
    (225, 247), (328, 460), (476, 484), (496, 500), (515, 533), (552, 569), (592, 611), (633, 653), (664, 664),
    (668, 668), (676, 689), (712, 728), (745, 764), (775, 779),
)  # fmt: skip
_W2S_TRAINING, _W2S_VALIDATION = range(1, 76), range(76, 81)  # fields of view


def lol_pairs(folder: Path) -> tuple[Sides, Sides]:
    """For training and for validation. The test set, eval15, is in neither."""
    pairs = pair_folders(folder / "our485/low", folder / "our485/high").complete()
    held = [pair for pair in pairs if int(pair[0].stem) in _LOL_VALIDATION]
    return _sides(pair for pair in pairs if pair not in held), _sides(held)


def unpaired(lol: Sides) -> Sides:
    def is_dark(path: Path) -> bool:
        return any(first <= int(path.stem) <= last for first, last in _LOL_DARK_SCENES)

    return [path for path in lol[0] if is_dark(path)], [path for path in lol[1] if not is_dark(path)]


def w2s_pairs(folder: Path) -> tuple[Sides, Sides]:
    """For training and for validation. The fields after these are left for tests."""
    pairs = pair_folders(folder / "images_avg1_8bit", folder / "images_avg400_8bit").complete()

    def of(fields: range) -> Sides:
        return _sides(pair for pair in pairs if int(pair[0].name.split("_")[2]) in fields)

    return of(_W2S_TRAINING), of(_W2S_VALIDATION)


def _sides(pairs: Iterable[tuple[Path, Path]]) -> Sides:
    found = list(pairs)
    return [low for low, _ in found], [normal for _, normal in found]
