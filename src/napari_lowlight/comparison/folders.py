"""Score a folder of results, or a model on a folder of inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..arrays.containers import unwrap
from ..arrays.levels import Levels, photo_levels
from ..arrays.picture import Picture
from ..errors import LowlightError, naming
from ..io.files import open_images
from ..io.folders import find_images
from ..io.pairing import pair_folders
from ..metrics.evaluate import evaluation
from ..metrics.protocol import METRICS, QUALITY_SCORES, Protocol
from ..metrics.scale import Side
from ..options import Options
from ..progress import Job, Progress, drain
from .sheet import contact_sheet, summary, to_display
from .tables import Row, columns_of

MOST_ON_A_SHEET = 60
_CELL = 400


@dataclass
class FolderScores:
    """One row an image, then their mean."""

    rows: list[Row] = field(default_factory=list)
    cells: list[list[tuple[Image.Image, str]]] = field(default_factory=list)

    def sheet(self) -> np.ndarray:
        across = len(self.cells[0])
        return contact_sheet([cell for row in self.cells for cell in row], across if across == 3 else 4)


def find_inputs(source: Path, reference: Path | None) -> list[tuple[Path, Path | None]]:
    if reference is None:
        return [(path, None) for path in find_images(source)]
    return [*pair_folders(source, reference).complete()]


def score_folder(
    source: Path,
    reference: Path | None,
    protocol: Protocol,
    options: Options | None = None,
    pictures: bool = False,
) -> Job[FolderScores]:
    """With `options`, the images are enhanced first."""
    inputs, result = find_inputs(source, reference), FolderScores()
    protocol.chosen(reference is not None)  # refuses an impossible protocol before any image is read
    for done, name, original, truth in _each_series(inputs, source):
        yield Progress(done, len(inputs), name)
        image, raw, chosen = original, None, protocol
        with naming(name):
            if options is not None:
                from ..engine.api import render  # scoring alone needs no torch
                from ..engine.plan import make_plan

                plan = make_plan(original, options)
                (image,) = drain(render(plan, original))
                if plan.model.linear and truth is None and protocol == Protocol():
                    raw = original
                elif truth is None:
                    chosen = replace(protocol, metrics=protocol.chosen(False))  # whatever it was, it is a photo now
            scores = drain(evaluation(image, truth, chosen, raw=raw))
        result.rows.append({"image": name, **scores})
        if pictures and len(result.cells) < MOST_ON_A_SHEET:
            shown = [(original, name)] * (options is not None)
            shown += [
                (
                    image,
                    f"{summary(scores)}\n{scores['protocol'] if options else name + ', ' + scores['protocol']}",
                )
            ]
            shown += [] if truth is None else [(truth, "reference")]
            result.cells.append([(_thumbnail(picture), caption) for picture, caption in shown])
    names = [name for name in columns_of(result.rows) if name in (*METRICS, *QUALITY_SCORES)]
    means = {name: float(np.nanmean([row.get(name, np.nan) for row in result.rows])) for name in names}
    protocols = dict.fromkeys(row["protocol"] for row in result.rows)
    result.rows.append({"image": "mean", **means, "protocol": ", ".join(protocols)})
    return result


def _each_series(
    inputs: list[tuple[Path, Path | None]], source: Path
) -> Iterator[tuple[int, str, Picture, Picture | None]]:
    """The number of each file, and for each of its series a name, the image and its reference."""
    for done, (path, partner) in enumerate(inputs):
        name = path.name if path == source else path.relative_to(source).as_posix()
        images, references = open_images(path), partner and open_images(partner)
        if references and len(references) != len(images):
            raise LowlightError(f"{name} holds {len(images)} series, and its reference {len(references)}.")
        for number, series in enumerate(images.names):
            label = f"{name}, series {series or number}" if len(images) > 1 else name
            yield done, label, images.read(number), references.read(number) if references else None


def _thumbnail(picture: Any) -> Image.Image:
    image, layout = unwrap(picture)
    levels = (
        photo_levels(image, layout) if layout.colours == 3 else Levels(0, max(Side(image, layout).nominal_ranges()))
    )
    return to_display(layout.read(image, tuple(n // 2 for n in layout.stack_shape)), levels, _CELL)
