"""`export`."""

from pathlib import Path

from ..errors import LowlightError, import_extra
from ..io.atomic import atomic, check_writable
from ..io.paths import Inputs, PathLike, user_path
from ..models.store import Model, ModelChoice, load_model
from ..restorers.base import Restorer
from ..restorers.denoise.restorer import Denoiser
from ..restorers.relight.restorer import Relighter
from .bioimageio import package_bytes
from .graphs import Graph, PhotoGraph, StackGraph
from .weights import onnx_bytes

_GRAPHS: dict[type[Restorer], type[Graph]] = {Denoiser: StackGraph, Relighter: PhotoGraph}


def export(model: ModelChoice, path: PathLike) -> Path:
    """Write a model as a file that other programs run, with the pixels that `enhance` gives.

    Parameters
    ----------
    model : str, path or Model
        A bundled model, one of your own by name, or a model file.
    path : str or path
        Ending in .onnx for ONNX, or in .zip for a bioimage.io package, which Fiji, ilastik and QuPath open.
        Only `fluorescence` and your own versions of it can be packaged. An earlier export is replaced.

    Returns
    -------
    Path
        The file that was written.
    """
    path, model = user_path(path), load_model(model)
    suffix = path.suffix.lower()
    _check_exportable(model, suffix, path)
    Inputs([model.path] if model.path else []).protect_from(path)
    import_extra("onnx", "export", "Export")
    check_writable(path)
    content = package_bytes(model) if suffix == ".zip" else onnx_bytes(_GRAPHS[model.restorer](model))
    with atomic(path) as draft:
        draft.write_bytes(content)
    return path


def _check_exportable(model: Model, suffix: str, path: Path) -> None:
    if suffix not in (".onnx", ".zip"):
        raise LowlightError(f"Cannot export to {path}: end the name in .onnx, or in .zip for a bioimage.io package.")
    if model.restorer not in _GRAPHS:
        raise LowlightError(
            f"The model {model.name!r} cannot be exported, since it is a denoiser of the older kind, which surveys a "
            "whole stack for its black and white; train it again from today's 'fluorescence'."
        )
    if suffix == ".zip" and model.restorer is not Denoiser:
        raise LowlightError(
            f"The model {model.name!r} judges a photo as a whole, so programs that cut images into tiles cannot "
            "run it as a bioimage.io package; export it to .onnx."
        )
