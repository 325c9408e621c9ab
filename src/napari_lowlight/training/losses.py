"""The papers' equations, with the errata that docs/papers.md lists."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

VGG_WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1)


@lru_cache(maxsize=8)
def _window(length: int) -> np.ndarray:
    distance = np.arange(length) - np.arange(5, length - 5)[:, None]
    weights = np.exp(-(distance**2) / (2 * 1.5**2)) * (np.abs(distance) <= 5)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Differentiable SSIM with the 11-pixel Gaussian window, one value an image."""
    rows, columns = (torch.from_numpy(_window(n)).to(a) for n in a.shape[-2:])
    local = rows @ (torch.cat([a, b, a * a + b * b, a * b], 1) @ columns.T)
    mean_a, mean_b, squares, product = local.chunk(4, 1)
    cross, power = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    similarity = (2 * cross + 1e-4) * (2 * (product - cross) + 9e-4) / ((power + 1e-4) * (squares - power + 9e-4))
    return similarity.mean((1, 2, 3))


def reconstruction(output: Tensor, target: Tensor, ssim_weight: float = 0.8) -> Tensor:
    """RFR eq. 9: Charbonnier distance and SSIM."""
    charbonnier = ((output - target).square() + 1e-6).sqrt().mean()
    return (1 - ssim_weight) * charbonnier + ssim_weight * (1 - ssim(output, target).mean())


def unbiased_error(output: Tensor, target: Tensor) -> Tensor:
    """Root mean squared error. Its optimum is the mean, so flux is not biased as it is by an absolute error."""
    return ((output - target).square().mean((1, 2, 3)) + 1e-6).sqrt().mean()


def pairwise_ssim(images: Tensor) -> Tensor:
    """The similarity of every image to every other: omega in RFR eq. 6."""
    count = len(images)
    return ssim(images.repeat_interleave(count, 0), images.repeat(count, 1, 1, 1)).view(count, count).clamp(0, 1)


def wnt_xent(low: Tensor, normal: Tensor, similarity: Tensor | None, temperature: float) -> Tensor:
    """RFR eq. 6. Negatives that show the same scene count less; without `similarity` this is NT-Xent."""
    low, normal = F.normalize(low.flatten(1)), F.normalize(normal.flatten(1))
    logits = (2 * low @ normal.T - 2) / temperature  # minus the squared distance
    weighted = logits if similarity is None else logits + (1 - similarity).fill_diagonal_(1).clamp(min=1e-9).log()
    return (weighted.logsumexp(1) - logits.diagonal()).mean()


def distillation(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    """The first term of RFR eq. 7. The teacher learns from the reconstruction alone."""
    return torch.stack([F.mse_loss(s.float(), t.detach().float()) for s, t in zip(student, teacher, strict=True)]).sum()


def progressive_mix(low: Tensor, normal: Tensor, fraction: float) -> Tensor:
    """RFR eq. 8: the normal image at the start of the phase, the dark one at its end."""
    return torch.lerp(low, normal, (1 + float(np.cos(fraction * np.pi))) / 2)


def generator_loss(fake_scores: Tensor) -> Tensor:
    """UDCL eq. 3."""
    return (fake_scores - 1).square().mean()


def critic_loss(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """UDCL eq. 4."""
    return (real_scores - 1).square().mean() + fake_scores.square().mean()


def pixel_contrast(enhanced: Sequence[Tensor], normal: Sequence[Tensor], low: Sequence[Tensor]) -> Tensor:
    """UDCL eq. 5, on five VGG layers: near the normal image and far from the dark one."""
    terms = [
        weight * (mine - near).abs().float().mean() / ((mine - far).abs().float().mean() + 1e-6)
        for weight, mine, near, far in zip(VGG_WEIGHTS, enhanced, normal, low, strict=True)
    ]
    return torch.stack(terms).sum()


def patch_nce(queries: Tensor, keys: Tensor, temperature: float = 0.07) -> Tensor:
    """UDCL eq. 6 and 7 for one layer, on (N, places, C): each place against the others in its image."""
    logits = F.normalize(queries, dim=-1) @ F.normalize(keys.detach(), dim=-1).mT / temperature
    return (logits.logsumexp(2) - logits.diagonal(dim1=1, dim2=2)).mean()


def identity(output: Tensor, normal: Tensor) -> Tensor:
    """UDCL eq. 8."""
    return F.l1_loss(output, normal)
