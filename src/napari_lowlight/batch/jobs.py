"""Enhance files and folders, reading and writing while the network works."""

import errno
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.axes import Layout
from ..arrays.picture import Picture
from ..arrays.slabs import Stream
from ..engine.api import run, survey_of
from ..engine.device import choose_device
from ..engine.eager import planes_per_batch, render_array
from ..engine.plan import Plan, make_plan
from ..engine.retinex import Retinex
from ..engine.settings import ModelChoice, Settings
from ..errors import LowlightError
from ..io import photo, video, zarr_store
from ..io.atomic import check_writable, refuse_overwrite
from ..io.files import imread, write_picture
from ..progress import Job, Listener, Progress, drain, within
from .outputs import JOURNAL, Journal, is_single, place_outputs


@dataclass
class BatchReport:
    """`done` were finished by an earlier run. `kept` are files that were in the way, and are untouched."""

    written: list[Path] = field(default_factory=list)
    done: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [*self.failed.values(), *(f"Kept {path}, which no earlier run made." for path in self.kept)]
        counts = {
            "written": self.written,
            "already done": self.done,
            "kept": self.kept,
            "failed": self.failed,
        }
        return "\n".join([*lines, ", ".join(f"{len(paths)} {label}" for label, paths in counts.items() if paths)])


def enhance_files(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    model: ModelChoice = "auto",
    *,
    suffix: str | None = None,
    overwrite: bool = False,
    progress: Listener = None,
    **options: Any,
) -> BatchReport:
    """Enhance a file, or a folder with its subfolders, with the options of `enhance`.

    In a folder, a bad file is reported and the rest go on, and a second call does only what is missing
    or outdated. Files in `output` that no earlier call made are kept, unless `overwrite` is set.
    `suffix` chooses another format, such as ".tif".
    """
    return drain(batch_job(Path(source), Path(output), Settings(model, **options), suffix, overwrite), progress)


def batch_job(
    source: Path, output: Path, settings: Settings, suffix: str | None = None, overwrite: bool = False
) -> Job[BatchReport]:
    choose_device(settings.device)
    targets = place_outputs(source, output, suffix)
    if is_single(source):
        refuse_overwrite(source, targets[source])
        check_writable(targets[source])
        with Writer() as writer:
            yield from writer.start(targets[source], (yield from _enhanced(imread(source), targets[source], settings)))
            writer.pending.result()
        return BatchReport(written=[targets[source]])
    check_writable(output / JOURNAL)
    journal, report = Journal(output, settings), BatchReport()
    inputs, todo = {path.resolve() for path in targets}, {}
    for path, target in targets.items():
        if target.resolve() in inputs:
            report.failed[path] = f"Writing {target} would overwrite an input."
        elif overwrite or not target.exists() or not path.exists():
            todo[path] = target
        elif journal.recorded(target) is None:
            report.kept.append(target)
        elif journal.recorded(target) == journal.stamp(path):
            report.done.append(target)
        else:
            todo[path] = target
    yield from _work_through(todo, settings, journal, report)
    return report


def _work_through(todo: dict[Path, Path], settings: Settings, journal: Journal, report: BatchReport) -> Job[None]:
    def failed(path: Path, error: BaseException) -> None:
        cause = error.__cause__ or error
        if isinstance(cause, OSError) and cause.errno == errno.ENOSPC:  # the rest would fail too
            raise LowlightError(f"The disk is full: {todo[path]} and the files after it were not written.") from error
        report.failed[path] = str(error) if path.name in str(error) else f"{path}: {error}"

    def settle(path: Path, stamp: str) -> None:
        if error := writer.pending.exception():
            failed(path, error)
        else:
            journal.record(todo[path], stamp)
            report.written.append(todo[path])

    paths, unsettled = list(todo), None
    with ThreadPoolExecutor(1) as reader, Writer() as writer:
        upcoming = [reader.submit(imread, path) for path in paths[:1]]
        try:
            for number, path in enumerate(paths):
                upcoming += [reader.submit(imread, after) for after in paths[number + 1 : number + 2]]
                try:
                    job = _enhanced(upcoming.pop(0).result(), todo[path], settings)
                    result = yield from within(job, number, len(paths), path.name)
                    journal.record(todo[path], "started")
                except (LowlightError, OSError, MemoryError) as error:
                    failed(path, error)
                    continue
                previous, unsettled = unsettled, None
                if previous:
                    settle(*previous)
                yield from within(writer.start(todo[path], result), number, len(paths), path.name)
                unsettled = path, journal.stamp(path)
        finally:
            if unsettled:
                settle(*unsettled)


def decompose_job(source: Path, folder: Path, settings: Settings) -> Job[list[Path]]:
    """Write the four layers of one image as float TIFFs, or as zarr if the input is."""
    picture = _with_axes(imread(source), settings)
    suffix = ".zarr" if source.is_dir() else ".tif"
    targets = [folder / f"{source.stem}-{name}{suffix}" for name in Retinex._fields]
    for target in targets:
        refuse_overwrite(source, target)
        check_writable(target)
    layers = yield from run(picture, settings, parts=True)
    with Writer() as writer:
        for number, (target, layer) in enumerate(zip(targets, layers, strict=True)):
            yield from within(writer.start(target, replace(layer, icc_profile=None)), number, len(targets), target.name)
            writer.pending.result()
    return targets


def _with_axes(picture: Picture, settings: Settings) -> Picture:
    return replace(picture, axes=Layout.of(picture, settings.axes).axes)


def _enhanced(picture: Picture, target: Path, settings: Settings) -> Job[Picture]:
    picture, suffix = _with_axes(picture, settings), target.suffix.lower()
    if suffix in photo.SUFFIXES:
        photo.check(suffix, Layout.of(picture))
    if picture.video and picture.axes[1:] == "YXS" and suffix not in zarr_store.SUFFIXES:
        plan = make_plan(survey_of(picture, settings), settings)
        dtype = picture.dtype if suffix in video.SUFFIXES else plan.outputs[0][1]
        return picture.with_data(Stream(picture.shape, dtype, _frames_in_order(plan, picture.data, dtype)))
    (result,) = yield from run(picture, settings)
    if suffix in photo.SUFFIXES + video.SUFFIXES and picture.dtype.kind == "u":
        return result.with_data(_rounded(result.data, picture.dtype))
    return result


def _rounded(result: Any, dtype: np.dtype) -> Any:
    """For formats without floats, measured data goes back to the input's own depth."""
    return result if result.dtype == dtype else result.round().clip(0, np.iinfo(dtype).max).astype(dtype)


def _frames_in_order(plan: Plan, frames: Any, dtype: np.dtype) -> Iterator[np.ndarray]:
    """A decoder is fast only from front to back, which a dask graph does not promise."""
    step = planes_per_batch(plan)
    for start in range(0, len(frames), step):
        clip = frames[start : start + step]
        yield _rounded(drain(render_array(replace(plan, layout=Layout(plan.layout.axes, clip.shape)), clip))[0], dtype)


class Writer(ThreadPoolExecutor):
    """Writes one picture at a time in the background. Leaving the context cancels a write in progress."""

    def __init__(self) -> None:
        super().__init__(1)
        self.pending: Future[None] = Future()
        self._fraction, self._cancelled = 0.0, threading.Event()

    def start(self, target: Path, picture: Picture) -> Job[None]:
        """Returns at once for pixels in memory. A lazy picture is computed as it is written, so it reports progress."""
        self._fraction = 0.0
        self.pending = self.submit(write_picture, target, picture, self._report)
        while not isinstance(picture.data, np.ndarray) and wait([self.pending], 0.1).not_done:
            yield Progress(self._fraction, 1)

    def _report(self, fraction: float) -> None:
        self._fraction = fraction
        if self._cancelled.is_set():
            raise LowlightError("Cancelled.")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._cancelled.set()
        super().shutdown(wait, cancel_futures=cancel_futures)
