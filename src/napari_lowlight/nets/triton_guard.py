"""Keep torch from crashing a process that draws with Mesa."""

import ctypes
import sys


def avoid_triton_clash() -> None:
    """Call before making an optimiser or importing timm, both of which import triton if they can.

    On Linux, triton's own LLVM segfaults if Mesa's OpenGL driver has loaded another. Nothing here
    needs triton, so in that case it is made to look absent.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
