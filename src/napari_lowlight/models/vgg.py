"""VGG features, for training losses and for LPIPS.

The layers are laid out here, since importing timm or torchvision imports torch's compiler and so triton, which
crashes a process that draws with Mesa.
"""

from collections.abc import Sequence

import safetensors
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import LowlightError, import_extra
from ..io.paths import user_path
from ..nets.blocks import channels_last

_WIDTHS = (64, 128, 256, 512, 512)
_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # convolutions in each block
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _FrozenConv(nn.Module):
    """Its weights follow it to a device, but neither an optimiser nor a checkpoint sees them."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", channels_last(weight), persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.weight, self.bias, padding=1)


class VGG(nn.Module):
    """ImageNet's "vgg16" or "vgg19", from the Hugging Face hub or a safetensors file in timm's layout.

    It takes images in [0, 1], and returns the features after as many layers as each of `taps` says.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, taps: Sequence[int], file: str | None, extra: str) -> None:
        super().__init__()
        self.taps, file = taps, file or _downloaded(name, extra)
        for buffer, values in (("mean", _IMAGENET_MEAN), ("deviation", _IMAGENET_DEVIATION)):
            self.register_buffer(buffer, torch.tensor(values).view(3, 1, 1), persistent=False)
        try:
            self.layers = nn.ModuleList(_read_layers(name, file)[: taps[-1]])
        except (OSError, safetensors.SafetensorError, RuntimeError) as error:
            raise LowlightError(f"{file} is not a safetensors file of timm's {name}.") from error

    def forward(self, images: Tensor) -> list[Tensor]:
        current, features = channels_last((images - self.mean) / self.deviation), []
        for depth, layer in enumerate(self.layers, 1):
            current = layer(current)
            if depth in self.taps:
                features.append(current)
        return features


def _read_layers(name: str, file: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    inputs = 3
    with safetensors.safe_open(user_path(file), "pt") as tensors:
        for width, depth in zip(_WIDTHS, _DEPTHS[name], strict=True):
            for _ in range(depth):
                # Copied, since Windows cannot replace a file while a tensor maps it.
                weight, bias = (
                    tensors.get_tensor(f"features.{len(layers)}.{part}").to(torch.float32, copy=True)
                    for part in ("weight", "bias")
                )
                layers += [_FrozenConv(weight.view(width, inputs, 3, 3), bias.view(width)), nn.ReLU(inplace=True)]
                inputs = width
            layers.append(nn.MaxPool2d(2))
    return layers


def _downloaded(name: str, extra: str) -> str:
    hub = import_extra("huggingface_hub", extra, "VGG")
    try:
        return hub.hf_hub_download(f"timm/{name}.tv_in1k", "model.safetensors")
    except OSError as error:
        raise LowlightError(
            f"timm/{name}.tv_in1k could not be downloaded from huggingface.co; "
            "go online, choose the other VGG, or name a weights file."
        ) from error
