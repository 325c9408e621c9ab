"""Run jobs off the UI thread. One wrapper serves every panel."""

import atexit
import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QObject, Signal

from ..errors import LowlightError
from ..progress import Cancelled, Job, Progress, drain

_EVENT_INTERVAL = 0.05


@dataclass
class _Task:
    make_job: Callable[[], Job[Any]]
    on_result: Callable[[Any], object]
    cancelled: threading.Event


class Worker(QObject):
    """Runs one job at a time; a new one cancels the last. Signals and results arrive on the UI thread.

    napari's `thread_worker` swallows RuntimeError, does not close a cancelled generator, and shares a
    pool in which a training run could starve a preview.
    """

    progressed = Signal(object)
    failed = Signal(str)
    ended = Signal(bool)  # whether it was cancelled
    _arrived = Signal(object, str, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._current: _Task | None = None
        self._arrived.connect(self._deliver)
        self._thread = _Thread(self._arrived.emit)
        parent.destroyed.connect(self._thread.finish)

    @property
    def busy(self) -> bool:
        return self._current is not None

    def start(
        self,
        make_job: Callable[[], Job[Any]],
        on_result: Callable[[Any], object],
        cancelled: threading.Event | None = None,
    ) -> None:
        """`make_job` is called in the thread too, so slow imports belong in it. Cancelling sets `cancelled`."""
        self.cancel()
        self._current = _Task(make_job, on_result, cancelled or threading.Event())
        self._thread.submit(self._current)

    def cancel(self) -> None:
        if self._current:
            self._current.cancelled.set()

    def report(self, fraction: float) -> None:
        """For work in a job that cannot yield its progress. It raises once the job is cancelled."""
        self._thread.forward(Progress(fraction, 1))

    def _deliver(self, task: _Task, kind: str, value: Any) -> None:
        if task is not self._current:
            return
        if kind == "progress":
            if not task.cancelled.is_set():
                self.progressed.emit(value)
            return
        self._current = None
        self.ended.emit(task.cancelled.is_set())
        if task.cancelled.is_set():
            return
        if kind == "error":
            self.failed.emit(value)
            return
        try:
            task.on_result(value)
        except LowlightError as error:
            self.failed.emit(str(error))


class _Thread:
    """Kept between jobs, because torch builds its thread pool and kernels anew for each thread."""

    def __init__(self, send: Callable[[_Task, str, Any], object]) -> None:
        self._send, self._finished = send, False
        self._running: _Task | None = None
        self._last_sent = 0.0
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="napari-lowlight", daemon=True)

    def submit(self, task: _Task) -> None:
        if self._thread.ident is None:
            self._thread.start()
            atexit.register(self._finish_and_wait)  # so that a training run can write its checkpoint
        self._tasks.put(task)

    def finish(self, *_: object) -> None:
        self._finished = True
        self._tasks.put(None)

    def _finish_and_wait(self) -> None:
        self.finish()
        self._thread.join()

    def _serve(self) -> None:
        while (task := self._tasks.get()) is not None:
            self._tell(task, *self._run(task))
            task = self._running = None  # its images need not outlive it

    def forward(self, event: Progress) -> None:
        task = self._running
        if task is None or task.cancelled.is_set() or self._finished:
            raise Cancelled
        if type(event) is not Progress or time.monotonic() - self._last_sent > _EVENT_INTERVAL:
            self._last_sent = time.monotonic()
            self._tell(task, "progress", event)

    def _run(self, task: _Task) -> tuple[str, Any]:
        self._running, self._last_sent = task, 0.0
        try:
            return "result", None if task.cancelled.is_set() else drain(task.make_job(), self.forward)
        except Cancelled:
            return "result", None
        except LowlightError as error:
            return "error", str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            return "error", f"{type(error).__name__}: {error}"

    def _tell(self, task: _Task, kind: str, value: Any) -> None:
        try:
            if not self._finished:
                self._send(task, kind, value)
        except RuntimeError:  # the panel was deleted a moment ago
            self.finish()
