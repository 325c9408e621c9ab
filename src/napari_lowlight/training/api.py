"""`train`: from users' images and settings to a saved model."""

import copy
import os
import threading
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..engine.device import choose_device
from ..engine.survey import auto_model
from ..errors import LowlightError
from ..io.atomic import check_writable, refuse_overwrite
from ..models.catalog import BUNDLED, checkpoint_of, locate
from ..models.store import Card, Model, load_model, read_tensors
from ..nets.meter import Meter
from ..progress import Job, Listener, drain
from .config import Config, make_config
from .data import Source, forget_files, hold_out, load_frames, load_pairs, paired_sources, sources
from .loop import Trainer, TrainingProgress, part_of
from .recipe import Dataset, Recipe
from .rfr import RFRRecipe
from .simulate import darkened
from .supervised import Supervised
from .udcl import UDCLRecipe
from .validation import Validation

RECIPES: dict[str, type[Recipe]] = {
    "supervised": Supervised,
    "rfr-cl": RFRRecipe,
    "rfr-sd": RFRRecipe,
    "udcl": UDCLRecipe,
}
_CLEARLY_WORSE = 0.5  # dB


def train(
    low: Any,
    normal: Any,
    *,
    recipe: str = "supervised",
    init: str | os.PathLike[str] | Model | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    output: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    validation: tuple[Any, Any] | None = None,
    photos: Any = None,
    resume: bool = False,
    progress: Listener = None,
    **options: Any,
) -> Model:
    """Train a model on your own images.

    Parameters
    ----------
    low, normal : folder, array or list of them
        Dark images and well-lit ones. Folders are paired by name and lists by position; "udcl" needs no pairs.
    recipe : "supervised", "rfr-cl", "rfr-sd" or "udcl"
    init : str, path or Model, optional
        The model to start from, or "scratch". By default, the bundled one that fits the recipe and the images.
    steps, minutes : optional
        The run ends at whichever comes first, and after five minutes if neither is given.
    output : path, optional
        The model file to write. A checkpoint is kept beside it until the run ends.
    preset : str, optional
        Named settings, such as "paper".
    validation : (low, normal), optional
        Pairs to validate on. By default a tenth of the images is held out.
    photos : folder, array or list of them, optional
        Well-lit images to simulate pairs from, with `darkened_share` or `fluorescence_share`.
    resume : bool
        Go on from the checkpoint of `output`, with the settings that it was started with.
    progress : callable or bool, optional
        Called with each `TrainingProgress` event. True draws a bar.
    **options
        Fields of the recipe's config, such as `batch`, `crop`, `rate`, `seed` and `device`.

    Returns
    -------
    Model
        `card.summary` states the gain over the starting model, and `card.training` has the numbers.

    Examples
    --------
    >>> from skimage import data
    >>> normal = [data.chelsea(), data.coffee()]
    >>> model = train([image // 8 for image in normal], normal, steps=2)
    >>> model.card.training["steps"]
    2
    """
    job = training_job(
        low, normal, recipe=recipe, init=init, steps=steps, minutes=minutes, output=output,
        preset=preset, validation=validation, photos=photos, resume=resume, **options,
    )  # fmt: skip
    return drain(job, progress)


def training_job(
    low: Any,
    normal: Any,
    *,
    init: Any = None,
    output: Any = None,
    validation: Any = None,
    photos: Any = None,
    resume: bool = False,
    stop: threading.Event | None = None,
    **options: Any,
) -> Job[Model]:
    """`train` as a job. Setting `stop` ends it early, with a model and a checkpoint to resume from."""
    output = None if output is None else Path(output)
    saved = _read_checkpoint(output) if resume else None
    name = init.card.name if isinstance(init, Model) else None if init is None else os.fspath(init)
    config = make_config(
        **(saved[1]["config"] | {"device": options.get("device")} if saved else options | {"init": name})
    )
    device, kind = choose_device(config.device), RECIPES[config.recipe]
    if output is not None:
        check_writable(output)
    try:
        lows, normals = paired_sources(low, normal) if kind.paired else (sources(low, "low"), sources(normal, "normal"))
        for source in (*lows, *normals):
            if output is not None and isinstance(source.content, Path):
                refuse_overwrite(source.content, output)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            start = (
                Model.unpack(part_of("model", saved[0]), saved[1]["model"]) if saved else _start(config, init, lows[0])
            )
        data, held_out = yield from _load(config, start.linear, lows, normals, photos, validation)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            recipe = kind(copy.deepcopy(start.network).requires_grad_(True), config, data)
        recipe.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        model = start if saved else replace(start, meter=_fitted_meter(start, data, config))
        trainer = Trainer(recipe, model, held_out, output and checkpoint_of(output))
        if saved:
            trainer.restore(*saved)
        else:
            psnr, preview = held_out.score(start, config.device)
            trainer.state.scores.append((0, psnr))
            yield TrainingProgress(0, 1, "Starting", psnr=psnr, preview=preview)
        model = yield from trainer.run(stop or threading.Event())
        model.card = _card(trainer, start.card, output)
        if output is not None:
            model.save(_safe_place(output, trainer))
            if trainer.fraction >= 1:
                checkpoint_of(output).unlink()
        return model
    finally:
        forget_files()
        torch.cuda.empty_cache()


def _read_checkpoint(output: Path | None) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    if output is None or not checkpoint_of(output).exists():
        raise LowlightError(f"There is no checkpoint to resume for the output {output}.")
    return read_tensors(checkpoint_of(output), "checkpoint")


def _start(config: Config, init: Any, example: Source) -> Model:
    kind = RECIPES[config.recipe]
    bundled = auto_model(*example.open()) if kind is Supervised else config.recipe
    linear = getattr(config, "linear", None)
    architecture = kind.network_config(config)
    if config.init == "scratch":
        linear = bundled == "fluorescence" if linear is None else linear
        return Model(kind.trains(**architecture), Meter(), Card("scratch"), linear)
    if linear is not None:
        bundled = "fluorescence" if linear else "photo"
    model = load_model(init or config.init or bundled)
    if not isinstance(model.network, kind.trains):
        raise LowlightError(f"The recipe {config.recipe!r} cannot train {model.card.name!r}, which is another network.")
    for name, wanted in architecture.items():
        if not np.array_equal(model.network.config[name], wanted):
            raise LowlightError(f"{model.card.name!r} was not built with {name}={wanted!r}; use init='scratch'.")
    return model if linear is None else replace(model, linear=linear)


def _load(
    config: Config, linear: bool, lows: list[Source], normals: list[Source], photos: Any, validation: Any
) -> Job[tuple[Dataset, Validation]]:
    extra: list[Any] = [] if photos is None else (yield from load_frames(sources(photos, "photo")))
    held: list[Any] = []
    if validation is not None:
        held = yield from load_pairs(*paired_sources(*validation), linear, config.in_range)
    if RECIPES[config.recipe].paired:
        pairs: list[Any] = yield from load_pairs(lows, normals, linear, config.in_range)
        pairs, held = (pairs, held) if held else hold_out(pairs, config.seed)
        return Dataset(pairs, extra, linear), Validation.of(held)
    dark: list[Any] = yield from load_frames(lows, config.in_range)
    lit: list[Any] = yield from load_frames(normals, config.in_range)
    lit, held = (lit, held) if held else hold_out(lit, config.seed)
    return Dataset(dark, lit + extra, linear), Validation.of(held)


def _fitted_meter(start: Model, data: Dataset, config: Config) -> Meter:
    meter = copy.deepcopy(start.meter)
    if data.linear:
        return meter
    if RECIPES[config.recipe].paired:
        thumbnails = np.stack([[frame.thumbnail for frame in pair] for pair in data.pairs])
    else:
        rng = np.random.default_rng(config.seed)
        thumbnails = np.stack([darkened(photo.thumbnail, rng) for (photo,) in data.photos])
    dark, lit = torch.from_numpy(thumbnails).unbind(1)
    meter.fit(dark, lit.mean((1, 2, 3)))
    return meter


def _card(trainer: Trainer, start: Card, output: Path | None) -> Card:
    config, state, held_out = trainer.config, trainer.state, trainer.validation
    before, after = state.scores[0][1], state.scores[-1][1]
    return Card(
        name=output.stem if output else f"{config.recipe}-trained",
        summary=f"{after - before:+.2f} dB over {start.name} ({before:.2f} to {after:.2f} dB, {held_out.protocol}) "
        f"after {state.step} steps.",
        data=f"{len(trainer.recipe.data.pairs)} planes of your own. {start.data}".strip(),
        terms=start.terms,
        training={
            "config": config.model_dump(),
            "steps": state.step,
            "seconds": state.seconds,
            "psnr_before": before,
            "psnr_after": after,
            "gain": after - before,
            "protocol": held_out.protocol,
            "held_out": [Path(name).name for name in held_out.names],
            "scores": state.scores,
        },
    )


def _safe_place(output: Path, trainer: Trainer) -> Path:
    """`output`, unless it holds a bundled or clearly better model: then a free name beside it."""
    if not output.exists():
        return output
    try:
        existing, _ = trainer.validation.score(load_model(output), trainer.config.device)
    except LowlightError:
        existing = np.inf  # not a model, so not ours to replace
    bundled = output.resolve() in (locate(name).resolve() for name in BUNDLED)
    if not bundled and trainer.state.scores[-1][1] > existing - _CLEARLY_WORSE:
        return output
    return next(path for n in count(2) if not (path := output.with_stem(f"{output.stem}-{n}")).exists())
