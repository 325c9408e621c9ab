"""The papers' equations, with the errata that docs/papers.md lists."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

VGG_WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1)


def _window(length: int, device: torch.device) -> Tensor:
    distance = torch.arange(length, device=device) - torch.arange(5, length - 5, device=device)[:, None]
    weights = (-distance.clamp(-5, 5).square() / (2 * 1.5**2)).exp() * (distance.abs() <= 5)
    return weights / weights.sum(1, keepdim=True)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Differentiable SSIM with the 11-pixel Gaussian window, one value an image."""
    # Centred first, since a GPU's TF32 products would lose small variances beside large means.
    centre = b.mean((2, 3), keepdim=True).detach()
    a, b, (rows, columns) = a - centre, b - centre, (_window(n, a.device) for n in a.shape[-2:])
    local = rows @ (torch.cat([a, b, a * a + b * b, (a - b).square()], 1) @ columns.T)
    mean_a, mean_b, squares, squared_gaps = local.chunk(4, 1)
    shift, variances = (mean_a - mean_b).square(), (squares - mean_a * mean_a - mean_b * mean_b).clamp(min=0)
    luminance = 1 - shift / ((mean_a + centre).square() + (mean_b + centre).square() + 1e-4)
    return (luminance * (1 - (squared_gaps - shift) / (variances + 9e-4))).mean((1, 2, 3))


def reconstruction(output: Tensor, target: Tensor, ssim_weight: float = 0.8) -> Tensor:
    """RFR eq. 9: Charbonnier distance and SSIM."""
    charbonnier = ((output - target).square() + 1e-6).sqrt().mean()
    return (1 - ssim_weight) * charbonnier + ssim_weight * (1 - ssim(output, target).mean())


def shadow_error(output: Tensor, target: Tensor) -> Tensor:
    """The distance of square roots, which counts an error in the dark about as much as the eye does."""
    return ((output.clamp(min=-0.005) + 0.01).sqrt() - (target + 0.01).sqrt()).abs().mean()


def perceptual(output: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
    """The distance of VGG features, relative to their size."""
    terms = [_distance(a, b) / (b.mean(dtype=torch.float32) + 1e-6) for a, b in zip(output, target, strict=True)]
    return torch.stack(terms).mean()


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).abs().mean(dtype=torch.float32)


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


def progressive_mix(low: Tensor, normal: Tensor, fraction: Tensor | float) -> Tensor:
    """RFR eq. 8: the normal image at the start of the phase, the dark one at its end."""
    return torch.lerp(low, normal, (1 + torch.as_tensor(fraction * math.pi).cos()) / 2)


def generator_loss(fake_scores: Tensor) -> Tensor:
    """UDCL eq. 3."""
    return (fake_scores - 1).square().mean()


def critic_loss(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """UDCL eq. 4."""
    return (real_scores - 1).square().mean() + fake_scores.square().mean()


def pixel_contrast(enhanced: Sequence[Tensor], normal: Sequence[Tensor], low: Sequence[Tensor]) -> Tensor:
    """UDCL eq. 5, on five VGG layers: near the normal image and far from the dark one."""
    terms = [
        weight * _distance(mine, near) / (_distance(mine, far) + 1e-6)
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
