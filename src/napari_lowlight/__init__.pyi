from .errors import LowlightError
from .images.files import imread, imwrite
from .images.picture import Picture
from .inference.api import decompose, enhance
from .inference.batch import enhance_files
from .inference.retinex import Retinex
from .metrics.evaluate import evaluate
from .models.catalog import list_models
from .models.store import Model, load_model
from .training.api import train

__all__ = [
    "LowlightError",
    "Model",
    "Picture",
    "Retinex",
    "decompose",
    "enhance",
    "enhance_files",
    "evaluate",
    "imread",
    "imwrite",
    "list_models",
    "load_model",
    "train",
]
