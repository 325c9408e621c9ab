"""Where a run's checkpoint and model go. Neither replaces what another run made from other images."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..errors import LowlightError
from ..models.catalog import checkpoint_of, checkpoints_of
from ..models.store import Model, load_model, read_header


class Destination:
    """`images` is the fingerprint of the run's images, which its checkpoints and its model's card carry."""

    def __init__(self, output: Path, images: str) -> None:
        self.output, self.images = output, images
        self._resumed: Path | None = None

    def resume(self) -> Path:
        """The checkpoint to go on from. Those of format version 1 do not say which images they are of."""
        found = checkpoints_of(self.output)
        self._resumed = self._own_checkpoint()
        if self._resumed is None and "images" in read_header(found[0], "checkpoint"):
            raise LowlightError(f"{found[0]} was made from other images; resume with the same ones.")
        self._resumed = self._resumed or found[0]
        return self._resumed

    def checkpoint(self) -> Path:
        """Chosen anew for each save, since another run to the same output may have begun."""
        names = (checkpoint_of(self.output, number) for number in count(1))
        return self._own_checkpoint() or next(path for path in names if not path.exists())

    def remove_checkpoint(self) -> None:
        if path := self._own_checkpoint():
            path.unlink(missing_ok=True)

    def model_file(self, is_superseded: Callable[[Model], bool]) -> Path:
        """The output, if it is free or holds a superseded model of these images. Otherwise a free name beside it."""
        with suppress(LowlightError):  # not a model, so not ours to replace
            if not self.output.exists():
                return self.output
            existing = load_model(self.output)
            if existing.card.training.get("images") == self.images and is_superseded(existing):
                return self.output
        names = (self.output.with_stem(f"{self.output.stem}-{number}") for number in count(2))
        return next(path for path in names if not path.exists())

    def _own_checkpoint(self) -> Path | None:
        for path in checkpoints_of(self.output):
            with suppress(LowlightError):
                images = read_header(path, "checkpoint").get("images")
                if images == self.images or (images is None and path == self._resumed):
                    return path
        return None
