"""The Measure panel's jobs."""

from dataclasses import dataclass
from typing import Any

from ..comparison.tables import Row
from ..errors import LowlightError, naming
from ..metrics.protocol import Protocol
from ..metrics.quality import QualityCheck
from ..metrics.scorer import Scorer
from ..metrics.scores import Scores
from ..progress import Job, within
from .quality import Checked, maps_of
from .source import Source


@dataclass(frozen=True)
class Subject:
    """A layer to score, and what it is held against if there is no reference."""

    image: Source
    raw: Source | None
    is_orphan: bool  # a result whose source is gone
    labels: Any
    radius: float


def scored(subjects: list[Subject], reference: Any, protocol: Protocol) -> Job[tuple[list[Row], list[Checked]]]:
    rows: list[Row] = []
    checked: list[Checked] = []
    for number, subject in enumerate(subjects):
        with naming(subject.image.name):
            scores, found = yield from within(_scored(subject, reference, protocol), number, len(subjects))
        planes = {"all": scores, **scores.planes} if len(scores.planes) > 1 else {"": scores}
        rows += [
            {"layer": subject.image.name} | ({"plane": plane} if plane else {}) | row for plane, row in planes.items()
        ]
        checked += [found] if found else []
    return rows, checked


def _scored(subject: Subject, reference: Any, protocol: Protocol) -> Job[tuple[Scores, Checked | None]]:
    image, raw = subject.image, subject.raw
    if reference is not None or not (raw or image.is_measurement()):
        return (yield from Scorer(image.data, reference, protocol, image.axes).scores()), None
    if subject.is_orphan and not raw:
        raise LowlightError("Its source is no longer open; open it, and choose it as raw.")
    check = QualityCheck(image.data, (raw or image).data, image.axes)
    quality = yield from check.scores(subject.labels, subject.radius)
    has_residual = raw is not None and raw.layer is not image.layer
    return quality, Checked(image, maps_of(image, raw) if raw and has_residual else {}, quality.objects)
