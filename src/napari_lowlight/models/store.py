"""Model files: safetensors whose metadata holds a format version, architecture, config and card."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import pydantic
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import LowlightError, explained
from ..io.atomic import atomic
from ..io.paths import user_path
from ..nets.base import Network
from ..restorers.base import Restorer
from ..restorers.denoise.levelled import LevelledDenoiser
from ..restorers.denoise.restorer import Denoiser
from ..restorers.relight.meter import Meter
from ..restorers.relight.restorer import Relighter
from .catalog import locate

FORMAT_VERSION = 2
RESTORERS: dict[str, type[Restorer]] = {kind.kind: kind for kind in (Relighter, Denoiser, LevelledDenoiser)}
_KEY = "napari-lowlight"


@pydantic.dataclasses.dataclass(frozen=True)
class Card:
    """What a model is for and where it came from."""

    name: str
    summary: str = ""
    data: str = ""
    terms: str = ""
    limits: str = ""
    training: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Model:
    """A network, the restorer that runs it, and its card. A photo model also has an exposure meter."""

    network: Network
    restorer: type[Restorer]
    card: Card
    meter: Meter | None = None
    path: Path | None = None

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def linear(self) -> bool:
        """Whether it keeps intensities, as `fluorescence` does."""
        return self.restorer.keeps_intensities

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, atomically."""
        path = user_path(path)
        write_tensors(path, *self.pack())
        self.path = path

    def pack(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        header = {
            "kind": "model",
            "architecture": self.network.architecture,
            "config": self.network.config,
            "restorer": self.restorer.kind,
            "card": asdict(self.card),
        }
        return _as_module(self.network, self.meter).state_dict(), header

    @classmethod
    def unpack(cls, tensors: dict[str, Tensor], header: dict[str, Any]) -> "Model":
        """Raises if the header does not describe these tensors. Nothing is allocated on its word."""
        config = header["config"]
        if len(config.get("widths", ())) + sum(map(abs, config.get("depths", ()))) > len(tensors):
            raise ValueError("The header asks for more layers than there are tensors.")
        restorer = RESTORERS[header["restorer"]]
        architectures = {kind.architecture: kind for kind in restorer.networks}
        with torch.inference_mode(False):
            with torch.device("meta"):
                network = architectures[header["architecture"]](**config)
                has_meter = "meter.anchors" in tensors or not restorer.keeps_intensities
                meter = Meter(len(tensors["meter.anchors"])) if has_meter else None
            own = {name: tensor.to("cpu", torch.float32, copy=True) for name, tensor in tensors.items()}
            _as_module(network, meter).load_state_dict(own, assign=True)
        return cls(network.eval().requires_grad_(False), restorer, Card(**header["card"]), meter)

    def copy(self) -> "Model":
        return Model.unpack(*self.pack())

    @cached_property
    def _wire_format(self) -> tuple[bytes, str]:
        tensors, header = self.pack()
        return safetensors.torch.save(_plain(tensors)), json.dumps(header)

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, self._wire_format

    @cached_property
    def digest(self) -> str:
        """Tells one set of weights from another."""
        return _digest(_plain(self.pack()[0]))

    def __dask_tokenize__(self) -> str:
        return self.digest

    def __repr__(self) -> str:
        return f"<Model {self.card.name!r}: {self.card.summary}>"


ModelChoice: TypeAlias = str | os.PathLike[str] | Model


def _as_module(network: Network, meter: Meter | None) -> nn.Module:
    return nn.ModuleDict({"network": network} if meter is None else {"network": network, "meter": meter})


@lru_cache(maxsize=4)
def _receive(tensors: bytes, header: str) -> Model:
    """A cluster's worker builds each model once, however many tasks bring it."""
    return Model.unpack(safetensors.torch.load(tensors), json.loads(header))


def load_model(name_or_path: ModelChoice) -> Model:
    """Load a bundled model, one of your own by name, or a model file.

    >>> load_model("photo").card.name
    'photo'
    """
    if isinstance(name_or_path, Model):
        return name_or_path
    if not isinstance(name_or_path, str | os.PathLike):
        raise LowlightError(f"The model must be a name, a file or a Model, not {name_or_path!r}.")
    path = locate(name_or_path).resolve()
    status = path.stat()
    return _load(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _load(path: Path, *_file_version: int) -> Model:
    tensors, header = read_tensors(path, "model")
    with damage_named(path):
        model = Model.unpack(tensors, header)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise LowlightError(f"{path} is damaged: its weights are not all finite.")
    model.path = path
    return model


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Around code that trusts the header of a model or a checkpoint."""
    try:
        yield
    except LowlightError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise LowlightError(f"{path} is damaged: its header does not fit its weights.") from error


def write_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    tensors = _plain(tensors)
    header = {**header, "format_version": FORMAT_VERSION, "sha256": _digest(tensors)}
    with atomic(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {_KEY: json.dumps(header)}))


def read_header(path: Path, kind: str) -> dict[str, Any]:
    """The JSON part of a model or a checkpoint."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
        version, found = int(header["format_version"]), header["kind"]
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise LowlightError(f"{path} is damaged or is not a napari-lowlight {kind} file.") from error
    if version > FORMAT_VERSION:
        raise LowlightError(f"{path} has format version {version}; upgrade napari-lowlight to open it.")
    if found != kind:
        raise LowlightError(f"{path} is a {found} file, not a {kind} file.")
    if version == 1:
        with damage_named(path):
            _migrate_from_1(header if kind == "model" else header["model"])
    return header


def _migrate_from_1(model: dict[str, Any]) -> None:
    model["restorer"] = LevelledDenoiser.kind if model.pop("linear") else Relighter.kind
    model["config"]["curve"] = False


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read a model or a checkpoint. Nothing in the file is ever unpickled."""
    header = read_header(path, kind)
    with explained(f"{path} is damaged"):
        tensors = safetensors.torch.load(path.read_bytes())  # not mapped, so that the file can be replaced
    if header.get("sha256") != _digest(tensors):
        raise LowlightError(f"{path} is damaged: its weights do not match their checksum.")
    if header["format_version"] == 1:  # its meters had a second level, for images without colour noise
        tensors = {name: tensor for name, tensor in tensors.items() if not name.endswith("meter.when_clean")}
    return tensors, header


def _plain(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def _digest(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
