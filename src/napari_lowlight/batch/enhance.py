"""Enhance files and folders, reading and writing while the network works."""

import errno
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..arrays.picture import Picture
from ..arrays.slabs import Stream
from ..engine.api import render
from ..engine.device import choose_device
from ..engine.eager import render_in_order
from ..engine.plan import RenderPlan, make_plan
from ..errors import LowlightError, explained
from ..io import photo, zarr_store
from ..io.atomic import check_writable
from ..io.files import as_picture, check_replaceable, imread
from ..io.folders import is_single
from ..io.paths import Inputs, PathLike, user_path
from ..models.auto import MEASUREMENT, PHOTO
from ..models.store import ModelChoice, load_model
from ..options import Options, with_options
from ..progress import Job, Listener, drain, within
from .journal import JOURNAL, Claim, InTheWay, Outputs
from .placement import find_inputs, place_file, place_folder
from .report import BatchReport
from .writer import Writer


@with_options
def enhance_files(
    source: PathLike,
    output: PathLike,
    model: ModelChoice = "auto",
    *,
    suffix: str | None = None,
    overwrite: bool = False,
    progress: Listener = None,
    **options: Any,
) -> BatchReport:
    """Enhance a file, or a folder with its subfolders, with the options of `enhance`.

    A second call does only what is missing or outdated. It replaces only results that it made from the same source
    and that nobody has changed, unless `overwrite` is set. Inputs are never replaced.
    `suffix` chooses another format, such as ".tif".

    In a folder, a problem is reported and the rest go on; see the report's `complete`. For one file, it is raised.
    """
    return drain(batch_job(source, output, Options(model=model, **options), suffix, overwrite), progress)


def batch_job(
    source: PathLike, output: PathLike, options: Options, suffix: str | None = None, overwrite: bool = False
) -> Job[BatchReport]:
    source, output, report = user_path(source), user_path(output), BatchReport()
    choose_device(options.device)
    single = is_single(source)
    if single:
        inputs, targets = [source], {source: place_file(source, output, suffix)}
    else:
        inputs = find_inputs(source, output, report)
        targets = place_folder(inputs, source, output, suffix, report)
        Inputs(inputs).protect_from(output / JOURNAL)
        check_writable(output / JOURNAL)
    outputs = Outputs(inputs, describe(options), overwrite)
    yield from _Batch(targets, outputs, options, report, go_on=not single).run()
    return report


def describe(options: Options) -> str:
    """Everything about the options that changes a result."""
    models = (PHOTO, MEASUREMENT) if options.model == "auto" else (options.model,)
    weights = [(model.digest, model.restorer.kind) for model in map(load_model, models)]
    return repr((options.replace(model="", tile_size=None, device=""), weights))


class _Batch:
    """While one file is enhanced, the next is read and the last is written."""

    def __init__(
        self, targets: dict[Path, Path], outputs: Outputs, options: Options, report: BatchReport, go_on: bool
    ) -> None:
        self._targets, self._outputs, self._options, self._report = targets, outputs, options, report
        self._go_on = go_on
        self._unsettled: list[tuple[Claim, Future[None]]] = []

    def run(self) -> Job[None]:
        paths = list(self._targets)
        with ThreadPoolExecutor(1) as reader, Writer() as writer:
            upcoming = [reader.submit(self._open, path) for path in paths[:1]]
            for number, path in enumerate(paths):
                upcoming += [reader.submit(self._open, after) for after in paths[number + 1 : number + 2]]
                with self._reported(path):
                    job = self._process(*upcoming.pop(0).result(), writer)
                    yield from within(job, number, len(paths), path.name)
            self._settle()

    def _open(self, path: Path) -> tuple[Claim, Picture | None]:
        claim = self._outputs.claim(self._targets[path], path)
        if claim.done:
            return claim, None
        check_replaceable(claim.target)
        picture = imread(path)
        check_writable(claim.target)
        return claim, picture

    def _process(self, claim: Claim, picture: Picture | None, writer: Writer) -> Job[None]:
        if picture is None:
            self._report.done.append(claim.target)
            return
        picture = as_picture(picture, self._options.axes)
        plan = make_plan(picture, self._options)
        result = yield from _enhanced(plan, picture, claim.target.suffix.lower())
        self._report.models[claim.target] = str(plan.choice or plan.model.name)
        self._settle()
        self._unsettled.append((claim, (yield from writer.start(claim, result))))

    def _settle(self) -> None:
        """Wait for the last write, and report it."""
        while self._unsettled:
            claim, pending = self._unsettled.pop()
            (path,) = claim.sources
            with self._reported(path):
                pending.result()
                self._report.written.append(claim.target)
                if claim.source_changed():
                    self._report.notes.append(f"{path} changed during the run; run again to update its result.")

    @contextmanager
    def _reported(self, path: Path) -> Iterator[None]:
        try:
            with explained(f"Cannot enhance {path}"):
                yield
        except LowlightError as error:
            if not self._go_on or isinstance(error, _DiskFull):
                raise
            if getattr(error.__cause__, "errno", None) == errno.ENOSPC:
                target = self._targets[path]
                raise _DiskFull(f"The disk is full: {target} and the files after it were not written.") from error
            if isinstance(error, InTheWay):
                self._report.kept.append(self._targets[path])
                self._report.notes.append(str(error))
            else:
                self._report.failed[path] = str(error) if str(path) in str(error) else f"{path}: {error}"


class _DiskFull(LowlightError):
    """This stops a batch, since the rest would fail too."""


def _enhanced(plan: RenderPlan, picture: Picture, suffix: str) -> Job[Picture]:
    if suffix in photo.SUFFIXES:
        photo.check(suffix, plan.layout)
    if picture.video and picture.axes in ("TYXS", "ZYXS") and suffix not in zarr_store.SUFFIXES:
        frames = Stream(picture.shape, plan.outputs[0][1], render_in_order(plan, picture.data))
        return replace(picture.with_data(frames), depth=picture.dtype)
    (result,) = yield from render(plan, picture)
    return result
