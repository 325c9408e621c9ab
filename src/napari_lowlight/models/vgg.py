"""VGG features through timm, for UDCL's pixel contrast and for LPIPS."""

import safetensors.torch
from torch import nn

from ..errors import LowlightError, import_extra
from ..io.paths import user_path
from .triton_guard import avoid_triton_clash


def vgg_layers(name: str, file: str | None, extra: str) -> nn.Sequential:
    """The frozen convolutional part of "vgg16" or "vgg19", from the Hugging Face hub or a safetensors file."""
    avoid_triton_clash()
    timm = import_extra("timm", extra, "VGG")
    # The classifier is nine tenths of the weights, so the model is laid out without memory.
    layers = timm.create_model(name, device="meta").features
    if file is None:
        hub = import_extra("huggingface_hub", extra, "VGG")
        try:
            file = hub.hf_hub_download(f"timm/{name}.tv_in1k", "model.safetensors")
        except OSError as error:
            raise LowlightError(
                f"timm/{name}.tv_in1k could not be downloaded from huggingface.co; "
                "go online, choose the other VGG, or name a weights file."
            ) from error
    try:
        with safetensors.safe_open(user_path(file), "pt") as weights:
            state = {key: weights.get_tensor(f"features.{key}").float() for key in layers.state_dict()}
        layers.load_state_dict(state, assign=True)
    except (OSError, safetensors.SafetensorError, RuntimeError) as error:
        raise LowlightError(f"{file} is not a safetensors file of timm's {name}.") from error
    return layers.eval().requires_grad_(False)
