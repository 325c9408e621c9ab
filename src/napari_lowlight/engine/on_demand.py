"""A layer of a dask graph that makes its tasks when they are asked for, so that a long stack starts at once."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import product
from typing import Any

from dask.highlevelgraph import Layer, MaterializedLayer
from dask.task_spec import Task

Key = tuple[Any, ...]


class OnDemand(Layer):
    """Its keys are `(name, *index)` for every index into `shape`."""

    has_legacy_tasks = False  # dask would otherwise make every task to find out

    def __init__(self, name: str, shape: tuple[int, ...], make: Callable[[Key], Task]) -> None:
        super().__init__()
        self._name, self._shape, self._make = name, shape, make

    def __contains__(self, key: object) -> bool:
        return isinstance(key, tuple) and key[0] == self._name

    def __getitem__(self, key: Any) -> Task:
        if key not in self:
            raise KeyError(key)
        return self._make(key)

    def __iter__(self) -> Iterator[Key]:
        return product([self._name], *map(range, self._shape))

    def __len__(self) -> int:
        return math.prod(self._shape)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return set(self)

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> tuple[Layer, dict[Any, set[Any]]]:
        tasks = {key: self._make(key) for key in keys if key in self}
        return MaterializedLayer(tasks), {key: set(task.dependencies) for key, task in tasks.items()}
