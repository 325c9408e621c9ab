"""Keep torch from crashing a process that draws with Mesa."""

import ctypes
import importlib
import sys


def avoid_triton_clash() -> None:
    """Call before making an optimiser or importing timm, both of which import torch's compiler.

    That imports triton if it can, and on Linux triton's own LLVM segfaults if Mesa's OpenGL driver has loaded
    another. In that case the compiler is imported here, with triton out of its sight for that moment only.
    """
    if sys.platform != "linux" or "triton" in sys.modules or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        return
    sys.modules["triton"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("torch._dynamo")
    finally:
        del sys.modules["triton"]
