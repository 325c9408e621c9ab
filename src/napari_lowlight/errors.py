"""The one error that users see."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType


class LowlightError(ValueError):
    """Input that cannot be processed. The message is one sentence that names the cause."""


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn whatever is raised into "`failure`: cause". Every codec has error types of its own."""
    try:
        yield
    except LowlightError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise LowlightError(f"{failure}: {cause.rstrip('.')}.") from error


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Say which of several things a refusal is about."""
    try:
        yield
    except LowlightError as error:
        raise LowlightError(f"{subject}: {error}" if subject else str(error)) from error


def listed(names: Sequence[object], most: int = 5) -> str:
    """Name the first few.

    >>> listed("abcd", 2)
    'a, b and 2 more'
    """
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LowlightError(
            f'{purpose} needs {module.split(".")[0]}: run pip install "napari-lowlight[{extra}]", '
            f'or pip install ".[{extra}]" in a clone.'
        ) from error


def if_imported(module: str) -> ModuleType | None:
    """A module that the host uses already. This waits if another thread is in the middle of importing it."""
    return importlib.import_module(module) if module in sys.modules else None
