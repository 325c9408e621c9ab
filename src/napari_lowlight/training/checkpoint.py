"""What a checkpoint holds. Those of every released version must keep resuming."""

from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from ..models.store import Model, damage_named, read_tensors, write_tensors
from .config import Config, make_config


class Checkpoint(NamedTuple):
    config: Config
    model: Model  # the moving average
    start: Model | None
    state: dict[str, Any]
    recipe: dict[str, Tensor]
    optimizers: dict[str, Tensor]  # what is missing is 0
    frames: list[int]
    images: str | None  # their fingerprint, which format version 1 lacks
    validation: int  # the revision that gave its scores

    def write(self, path: Path) -> None:
        header = {name: getattr(self, name) for name in ("state", "frames", "images", "validation")}
        header |= {"kind": "checkpoint", "config": self.config.model_dump()}
        groups = {"recipe": self.recipe, "optimizer": self.optimizers}
        for name, model in (("model", self.model), ("start", self.start)):
            if model is not None:
                groups[name], header[name] = model.pack()
        tensors = {f"{prefix}.{name}": tensor for prefix, group in groups.items() for name, tensor in group.items()}
        write_tensors(path, tensors, header)

    @classmethod
    def read(cls, path: Path, device: str | None) -> "Checkpoint":
        tensors, header = read_tensors(path, "checkpoint")

        def group(prefix: str) -> dict[str, Tensor]:
            return {name.partition(".")[2]: tensors[name] for name in tensors if name.startswith(f"{prefix}.")}

        with damage_named(path):
            return cls(
                make_config(**header["config"] | {"device": device}),
                Model.unpack(group("model"), header["model"]),
                Model.unpack(group("start"), header["start"]) if "start" in header else None,
                header["state"],
                group("recipe"),
                group("optimizer"),
                header["frames"],
                header.get("images"),
                header.get("validation", 0),
            )
