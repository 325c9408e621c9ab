"""Give back the light that a network moved."""

import torch
from torch import Tensor

from ..nets.tracing import mirrored

FLUX_SIGMA, FLUX_HALO = 8, 32
_BAND = 64  # rows


def flux_kept(correction: Tensor, left_out: Tensor | None = None) -> Tensor:
    """A correction that changes the sum of a plane not at all, and local sums hardly. `left_out` pixels get none."""
    if left_out is None:
        return correction - blurred(correction)
    correction, taking_part = correction.masked_fill(left_out, 0), (~left_out).float()
    return (correction - blurred(correction / blurred(taking_part).clamp(min=1e-6))) * taking_part


def blurred(planes: Tensor) -> Tensor:
    """With a Gaussian that is mirrored at the ends, so that it keeps both sums and constants."""
    band = _band(planes.device)
    for _ in range(2):
        length = planes.shape[-2]
        rows = torch.arange(-FLUX_HALO, length + FLUX_HALO + -length % _BAND, device=planes.device)
        padded = planes.index_select(-2, mirrored(rows, length, edge_twice=True))
        bands = band @ padded.unfold(-2, band.shape[1], _BAND).mT
        planes = bands.flatten(-3, -2)[..., :length, :].mT
    return planes


def _band(device: torch.device) -> Tensor:
    """The matrix that gives some blurred rows from those around them. Products are far faster than long filters."""
    distance = (
        torch.arange(_BAND + 2 * FLUX_HALO, device=device) - torch.arange(_BAND, device=device)[:, None] - FLUX_HALO
    )
    taps = (-(distance.clamp(-FLUX_HALO, FLUX_HALO) ** 2) / (2 * FLUX_SIGMA**2)).exp() * (distance.abs() <= FLUX_HALO)
    return taps / taps.sum(1, keepdim=True)
