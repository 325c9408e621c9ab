"""Which dask scheduler computes an array that is being written."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

LAYER_PREFIX = "lowlight-"  # of the layers of a graph that renders


@contextmanager
def scheduler_for(array: Any) -> Iterator[Callable[..., Any]]:
    """The user's own, if they have chosen one. Otherwise no task outlives the context, even after an error."""
    import dask.base
    import dask.local
    import dask.system
    import dask.threaded

    if chosen := dask.base.get_scheduler():
        yield chosen
    elif any(name.startswith(LAYER_PREFIX) for name in array.dask.layers):
        # One tile at a time has all cores. More threads would each hold a block, and a heap as large as a tile needs.
        yield dask.local.get_sync
    else:
        with ThreadPoolExecutor(dask.system.CPU_COUNT) as pool:
            yield partial(dask.threaded.get, pool=pool)
