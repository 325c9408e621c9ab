"""Write one picture in the background while the network works on the next."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from ..arrays.picture import Picture
from ..errors import LowlightError
from ..io.files import write_picture
from ..progress import Job, Progress
from .journal import Claim


class Writer(ThreadPoolExecutor):
    """Leaving the context cancels a write in progress."""

    def __init__(self) -> None:
        super().__init__(1)
        self._fraction, self._cancelled = 0.0, threading.Event()

    def start(self, claim: Claim, picture: Picture) -> Job[Future[None]]:
        """Returns at once for pixels in memory. A lazy picture is computed as it is written, so it reports progress."""
        self._fraction = 0.0
        pending = self.submit(write_picture, claim.target, picture, self._report, claim.approve)
        while not isinstance(picture.data, np.ndarray) and wait([pending], 0.1).not_done:
            yield Progress(self._fraction, 1)
        return pending

    def _report(self, fraction: float) -> None:
        self._fraction = fraction
        if self._cancelled.is_set():
            raise LowlightError("Cancelled.")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._cancelled.set()
        super().shutdown(wait, cancel_futures=cancel_futures)
