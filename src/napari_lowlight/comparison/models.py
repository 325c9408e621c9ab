"""Every model and two classical baselines on one view, openly or for a blind ranking."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import exposure

from ..arrays.axes import Layout
from ..arrays.boxes import Box
from ..arrays.levels import Levels, photo_levels
from ..arrays.pyramids import finest
from ..engine.preview import Previewer, View
from ..errors import LowlightError
from ..metrics.evaluate import Scorer, check_shapes
from ..metrics.protocol import Protocol
from ..models.catalog import list_models
from ..options import Options
from ..progress import Job, Progress, drain
from .sheet import contact_sheet, summary, to_display
from .tables import Row, read_csv, write_table

LARGEST_SIDE = 1024
BASELINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gamma": lambda unit: exposure.adjust_gamma(unit, 1 / 2.2),
    "CLAHE": lambda unit: exposure.equalize_adapthist(unit if unit.shape[-1] == 3 else unit[..., 0]).reshape(
        unit.shape
    ),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    picture: Image.Image
    scores: Row
    seconds: float

    def row(self) -> Row:
        return {"model": self.name, "seconds": self.seconds, **self.scores}


def compare_models(image: Any, reference: Any, view: View, axes: str, protocol: Protocol) -> Job[list[Candidate]]:
    """A view that is larger than `LARGEST_SIDE` is cut down to its middle."""
    image, reference = finest(image), finest(reference)
    layout = Layout.of(image, axes)
    view = View(view.index, _middle(view.box))
    truth = None
    if reference is not None:
        check_shapes(image, reference)
        truth = layout.read(reference, view.index, view.box)[..., : layout.colours]
    names, levels, candidates = [*list_models(), *BASELINES], photo_levels(image, layout), []
    for done, name in enumerate(names):
        yield Progress(done, len(names), name)
        shown = levels
        if name in BASELINES:
            unit = np.nan_to_num(levels.normalize(layout.read(image, view.index, view.box)[..., : layout.colours]))
            started = time.perf_counter()
            pixels = (BASELINES[name](unit.clip(0, 1)) * levels.white).astype(np.float32)
        else:
            previewer, options = Previewer(image), Options(model=name, axes=axes)
            shown = previewer.limits(options)
            started = time.perf_counter()
            pixels = drain(previewer.render(options, view)).pixels[..., : layout.colours]
        seconds = time.perf_counter() - started
        candidates.append(Candidate(name, to_display(pixels, shown), _score(pixels, truth, levels, protocol), seconds))
    return candidates


def _score(pixels: np.ndarray, truth: np.ndarray | None, levels: Levels, protocol: Protocol) -> Row:
    try:
        return drain(Scorer(pixels if truth is not None else levels.normalize(pixels), truth, protocol, "YXS").scores())
    except LowlightError as error:  # a view that is too small to score is still worth seeing
        return {"protocol": str(error)}


def _middle(box: Box) -> Box:
    starts = [at.start + max(at.stop - at.start - LARGEST_SIDE, 0) // 2 for at in box]
    rows, columns = (slice(start, min(at.stop, start + LARGEST_SIDE)) for start, at in zip(starts, box, strict=True))
    return rows, columns


def labelled_grid(candidates: Sequence[Candidate]) -> np.ndarray:
    captions = (f"{c.name}, {c.seconds:.2f} s ({c.scores['protocol']})\n{summary(c.scores)}" for c in candidates)
    return contact_sheet([(c.picture, caption) for c, caption in zip(candidates, captions, strict=True)], 3)


class BlindTrial:
    """The candidates in a random order, known only by number until they are ranked."""

    def __init__(self, image_name: str, candidates: Sequence[Candidate]) -> None:
        self.image_name = image_name
        shuffled = random.sample(list(candidates), len(candidates))
        self.candidates = {f"Result {number}": candidate for number, candidate in enumerate(shuffled, 1)}

    def grid(self) -> np.ndarray:
        return contact_sheet([(candidate.picture, label) for label, candidate in self.candidates.items()], 3)

    def save(self, path: Path, best_first: Sequence[str]) -> list[Row]:
        """Add this ranking to a CSV of earlier ones, and return it with the names revealed."""
        earlier = read_csv(path, ["trial", "image", "rank", "model", "shown_as"]) if path.exists() else []
        trial = len({row["trial"] for row in earlier}) + 1
        rows = [
            {
                "trial": trial,
                "image": self.image_name,
                "rank": rank,
                "model": self.candidates[label].name,
                "shown_as": label,
            }
            for rank, label in enumerate(best_first, 1)
        ]
        write_table(path, earlier + rows)
        return rows
