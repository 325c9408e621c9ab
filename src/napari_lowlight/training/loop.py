"""The one training loop: its length, validation, checkpoints and stopping."""

import copy
import math
import threading
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ..engine.device import lock_of
from ..errors import LowlightError
from ..models.store import Model
from ..progress import Job, Progress
from .checkpoint import Checkpoint
from .datasets.base import Dataset
from .datasets.prefetch import prefetched
from .descent import Descent, Losses
from .destination import Destination
from .recipes.base import Recipe
from .validation import Validation

_CHECKPOINT_SECONDS = 30
_VALIDATIONS = 20
_STEPS_PER_READING = 10  # reading losses makes the host wait for a GPU, which then runs dry
_MOST_BAD_STEPS = 10


@dataclass(frozen=True)
class TrainingProgress(Progress):
    """`done` is a fraction of 1. `psnr` and `preview` come with each validation, and `losses` when they are read."""

    step: int = 0
    losses: dict[str, float] = field(default_factory=dict)
    seconds_left: float | None = None
    psnr: float | None = None
    preview: np.ndarray | None = None


@dataclass
class State:
    """Every random draw comes from the seed and the step, so the step is the whole random state."""

    step: int = 0
    seconds: float = 0.0
    scores: list[tuple[int, float]] = field(default_factory=list)
    start: str = ""  # the digest of the model that the run began with


class Trainer:
    """`start` is the model that the run began with. A resumed run has it only if the validation may fall back on it."""

    def __init__(
        self, recipe: Recipe, dataset: Dataset, validation: Validation, model: Model, destination: Destination | None
    ) -> None:
        self.recipe, self.config, self.dataset = recipe, recipe.config, dataset.to(recipe.device)
        self.validation, self.destination = validation, destination
        self.model = replace(model, network=copy.deepcopy(recipe.network).requires_grad_(False))  # the average
        self.start: Model | None = None
        self.state = State()
        self._descent = Descent(recipe, self.dataset, self.model.network)
        self._unread: list[Losses] = []
        self._bad_steps = 0
        on_cpu = recipe.device.type == "cpu"
        self._steps_per_reading = 1 if on_cpu else _STEPS_PER_READING
        # A CPU can be shared with a preview, which would otherwise wait for a gap between two steps.
        self._device_lock = nullcontext() if on_cpu else lock_of(recipe.device)
        by_epochs = self.config.epochs and math.ceil(self.config.epochs * dataset.planes / self.config.batch)
        self.steps = self.config.steps or by_epochs or math.inf

    @property
    def keeps_start(self) -> bool:
        """Whether training has gained too little to be worth having."""
        least, scores = self.validation.least_gain, self.state.scores
        return least is not None and not scores[-1][1] - scores[0][1] >= least

    @property
    def score(self) -> float:
        """Of the model that the run returns."""
        return self.state.scores[0 if self.keeps_start else -1][1]

    @property
    def fraction(self) -> float:
        seconds = 60 * (self.config.minutes or math.inf)
        return min(1, max(self.state.step / self.steps, self.state.seconds / seconds))

    def run(self, stop: threading.Event) -> Job[Model]:
        """Train until the schedule ends or `stop` is set. Closing the job or Ctrl-C saves a checkpoint."""
        state, self._crops = self.state, prefetched(self.dataset, self.config.seed, self.state.step, self.recipe.device)
        clock = saved_at = validated_at = time.monotonic()
        validated_fraction, validation_cost = self.fraction, 0.0
        try:
            while self.fraction < 1 and not stop.is_set():
                with self._device_lock:
                    self._step()
                    losses = self._read_losses() if len(self._unread) == self._steps_per_reading else {}
                now = time.monotonic()
                state.seconds, clock = state.seconds + now - clock, now
                event = self._event(losses)
                due = self.fraction - validated_fraction >= 1 / _VALIDATIONS or now - validated_at > 120
                if due and now - validated_at > 15 * validation_cost and self.fraction < 1:
                    event = self._validated(event)
                    validated_fraction, validated_at = self.fraction, time.monotonic()
                    validation_cost = validated_at - now
                if now - saved_at > _CHECKPOINT_SECONDS and not self._bad_steps:
                    self.save()
                    saved_at = now
                yield event
            self.save()
            event = self._validated(self._event({}))
            if not math.isfinite(state.scores[-1][1]):
                raise LowlightError(f"Training diverged at step {state.step}; try a lower rate.")
            yield event
        except (GeneratorExit, KeyboardInterrupt, SystemExit):
            self.save()
            raise
        finally:
            self._crops.close()
            self._descent.close()
        return (self.start if self.start and self.keeps_start else self.model).copy()

    def _step(self) -> None:
        self._unread.append(self._descent.step(self.state.step, self.fraction, next(self._crops)))
        self.state.step += 1

    def _read_losses(self) -> dict[str, float]:
        """Wait for the device, once. Returns the latest step's losses, or nothing if they were not finite."""
        unread, self._unread = self._unread, []
        values = iter(torch.cat([losses.values for losses in unread]).tolist())
        for losses in unread:
            terms = {name: next(values) for name in losses.names}
            self._bad_steps = 0 if math.isfinite(sum(terms.values())) else self._bad_steps + 1
        if self._bad_steps >= _MOST_BAD_STEPS:
            raise LowlightError(f"Training diverged at step {self.state.step}; try a lower rate.")
        return {} if self._bad_steps else terms

    def _event(self, losses: dict[str, float]) -> TrainingProgress:
        state, fraction = self.state, self.fraction
        left = state.seconds * (1 - fraction) / fraction if fraction else None
        message = f"step {state.step}, {self.validation.measure} {state.scores[-1][1]:.2f} dB"
        return TrainingProgress(fraction, 1, message, state.step, losses, left)

    def _validated(self, event: TrainingProgress) -> TrainingProgress:
        psnr, preview = self.validation.score(self._average(), self.config.device)
        self.state.scores.append((self.state.step, psnr))
        return replace(event, psnr=psnr, preview=preview)

    def _average(self) -> Model:
        with self._device_lock:
            return self.model.copy()

    def save(self) -> None:
        if self.destination is None:
            return
        checkpoint = Checkpoint(
            self.config,
            self._average(),
            None if self.validation.least_gain is None else self.start,
            asdict(self.state),
            self.recipe.state_dict(),
            self._optimizer_state(),
            [self.dataset.planes, self.dataset.photos],
            self.destination.images,
            self.validation.revision,
        )
        with self._device_lock:
            checkpoint.write(self.destination.checkpoint())

    def restore(self, checkpoint: Checkpoint) -> None:
        if checkpoint.frames != [self.dataset.planes, self.dataset.photos]:
            raise LowlightError("The checkpoint was made from other images; resume with the same ones.")
        self.recipe.load_state_dict(checkpoint.recipe)
        slots = self._optimizer_state()
        for name, saved in checkpoint.optimizers.items():
            slots[name].copy_(saved.view(slots[name].shape))
        self.start, self.state = checkpoint.start, State(**checkpoint.state)
        if checkpoint.images is None or checkpoint.validation != self.validation.revision:
            # Its scores may be of other images, so the gain counts from here.
            self.state.scores = [(self.state.step, self.validation.score(self._average(), self.config.device)[0])]

    def _optimizer_state(self) -> dict[str, Tensor]:
        numbered = enumerate(self._descent.optimizers)
        return {f"{n}.{name}": slot for n, optimizer in numbered for name, slot in optimizer.tensors().items()}
