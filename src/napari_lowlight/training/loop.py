"""The one training loop: schedule, averaging, validation, checkpoints and stopping."""

import copy
import math
import threading
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..engine.device import lock_of
from ..errors import LowlightError
from ..models.store import Model, write_tensors
from ..progress import Job, Progress
from .destination import Destination
from .optimizers import make_optimizers
from .recipe import Recipe
from .validation import Validation

_CHECKPOINT_SECONDS = 30
_VALIDATIONS = 20
_WARM_UP_STEPS = 20
_MOST_BAD_STEPS = 10


@dataclass(frozen=True)
class TrainingProgress(Progress):
    """`done` is a fraction of 1. `psnr` and `preview` come with each validation."""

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
    def __init__(self, recipe: Recipe, model: Model, validation: Validation, destination: Destination | None) -> None:
        self.recipe, self.config, self.validation, self.destination = recipe, recipe.config, validation, destination
        self.model = replace(model, network=copy.deepcopy(recipe.network).requires_grad_(False))  # the average
        self.optimizers = make_optimizers(recipe, self.config)
        self.state = State()
        # A CPU can be shared with a preview, which would otherwise wait for a gap between two steps.
        self._device_lock = nullcontext() if recipe.device.type == "cpu" else lock_of(recipe.device)
        by_epochs = self.config.epochs and math.ceil(self.config.epochs * len(recipe.data.pairs) / self.config.batch)
        self.steps = self.config.steps or by_epochs or math.inf

    @property
    def fraction(self) -> float:
        seconds = 60 * (self.config.minutes or math.inf)
        return min(1, max(self.state.step / self.steps, self.state.seconds / seconds))

    def run(self, stop: threading.Event) -> Job[Model]:
        """Train until the schedule ends or `stop` is set. Closing the job or Ctrl-C saves a checkpoint."""
        state, bad_steps = self.state, 0
        clock = saved_at = validated_at = time.monotonic()
        validated_fraction, validation_cost = self.fraction, 0.0
        try:
            while self.fraction < 1 and not stop.is_set():
                with self._device_lock:
                    losses = self._step()
                bad_steps = 0 if losses else bad_steps + 1
                if bad_steps == _MOST_BAD_STEPS:
                    raise LowlightError(f"Training diverged at step {state.step}; try a lower rate.")
                now = time.monotonic()
                state.seconds, clock = state.seconds + now - clock, now
                event = self._event(losses)
                due = self.fraction - validated_fraction >= 1 / _VALIDATIONS or now - validated_at > 120
                if due and now - validated_at > 15 * validation_cost and self.fraction < 1:
                    event = self._validated(event)
                    validated_fraction, validated_at = self.fraction, time.monotonic()
                    validation_cost = validated_at - now
                if now - saved_at > _CHECKPOINT_SECONDS and not bad_steps:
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
        return self.model.copy()

    def _step(self) -> dict[str, float]:
        """One descent. Returns the losses, or nothing if they were not finite and the step was skipped."""
        fraction, step = self.fraction, self.state.step
        with torch.enable_grad():
            terms = self.recipe.losses(np.random.default_rng([self.config.seed, step]), fraction)
            self.recipe.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
        self.state.step += 1
        if not nn.utils.clip_grad_norm_(self.recipe.parameters(), 0.5, foreach=True).isfinite():
            return {}
        warm_up = max(min(1, (step + 1) / _WARM_UP_STEPS), min(1, fraction * 20))
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.recipe.rate(fraction) * warm_up
            optimizer.step()
        with torch.no_grad():
            for kept, current in zip(self.model.network.parameters(), self.recipe.network.parameters(), strict=True):
                kept.lerp_(current, max(1e-3, 8 / (step + 8)))
        return {name: term.item() for name, term in terms.items()}

    def _event(self, losses: dict[str, float]) -> TrainingProgress:
        state, fraction = self.state, self.fraction
        left = state.seconds * (1 - fraction) / fraction if fraction else None
        message = f"step {state.step}, held-out PSNR {state.scores[-1][1]:.2f} dB"
        return TrainingProgress(fraction, 1, message, state.step, losses, left)

    def _validated(self, event: TrainingProgress) -> TrainingProgress:
        psnr, preview = self.validation.score(self.model.copy(), self.config.device)
        self.state.scores.append((self.state.step, psnr))
        return replace(event, psnr=psnr, preview=preview)

    def save(self) -> None:
        if self.destination is None:
            return
        weights, model = self.model.pack()
        tensors = _prefixed("model", weights) | _prefixed("recipe", self.recipe.state_dict())
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= _prefixed(f"optimizer.{number}.{index}", slots)
        header = {"model": model, "config": self.config.model_dump(), "state": asdict(self.state)}
        images = {"images": self.destination.images, "frames": self._frame_counts()}
        write_tensors(self.destination.checkpoint(), tensors, {**header, **images, "kind": "checkpoint"})

    def restore(self, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
        if header["frames"] != self._frame_counts():
            raise LowlightError("The checkpoint was made from other images; resume with the same ones.")
        self.recipe.load_state_dict(part_of("recipe", tensors))
        for number, optimizer in enumerate(self.optimizers):
            saved = optimizer.state_dict()
            for index, weight in enumerate(optimizer.param_groups[0]["params"]):
                if slots := part_of(f"optimizer.{number}.{index}", tensors):
                    saved["state"][index] = {
                        name: torch.empty_like(weight).copy_(slot) if slot.ndim else slot
                        for name, slot in slots.items()
                    }
            optimizer.load_state_dict(saved)
        self.state = State(**header["state"])
        if "images" not in header:  # its scores may be of other images, so the gain counts from here
            self.state.scores = [(self.state.step, self.validation.score(self.model.copy(), self.config.device)[0])]

    def _frame_counts(self) -> list[int]:
        return [len(self.recipe.data.pairs), len(self.recipe.data.photos)]


def part_of(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}."): value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}
