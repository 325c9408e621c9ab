"""Settings for a process that is ours alone. Only the command line calls this; the library leaves its host alone."""

import atexit
import ctypes
import gc
import os
import platform

_MALLOC_MEBIBYTES = {-1: 384, -2: 64, -3: 32}  # glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD


def tune_process() -> None:
    # Collecting garbage while torch is imported, and again at exit, is a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc would return each tile's tensors to the system, and fault their pages in again for the next.
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        for option, mebibytes in _MALLOC_MEBIBYTES.items():
            ctypes.CDLL(None).mallopt(option, mebibytes << 20)
