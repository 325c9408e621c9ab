"""Long work is a generator of progress events, and its return value is the result."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")


class Cancelled(Exception):
    """Ends a job that nobody waits for any more."""


@dataclass(frozen=True)
class Progress:
    """How far a job has come: `done` out of `total`."""

    done: float
    total: float
    message: str = ""


Job: TypeAlias = Generator[Progress, None, T]
Listener: TypeAlias = Callable[[Progress], object] | bool | None


def drain(job: Job[T], listener: Listener = None) -> T:
    """Run a job to its end. `listener` is called with each event; True draws a bar."""
    if listener is True:
        return _draw(job)
    with closing(job):
        while True:
            try:
                event = next(job)
            except StopIteration as finished:
                return finished.value
            if callable(listener):
                listener(event)


def within(job: Job[T], index: int, total: int, message: str = "") -> Job[T]:
    """Report a job as step `index` of `total`."""
    with closing(job):
        while True:
            try:
                event = next(job)
            except StopIteration as finished:
                return finished.value
            yield Progress(index + event.done / event.total, total, message or event.message)


def _draw(job: Job[T]) -> T:
    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), label
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with bars.Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task("", total=None)
        return drain(job, lambda at: bar.update(task, completed=at.done, total=at.total, description=at.message))
