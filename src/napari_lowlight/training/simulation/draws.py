"""Random numbers for a batch, from a generator that is the run's own."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

_NEGLIGIBLE = 20  # the exponent beyond which a Gaussian is 0. Denormal numbers would slow a CPU down a hundredfold.


@dataclass(frozen=True)
class Draws:
    """Every draw has `count` samples along its first axis. A setting of each sample is (count, 1, 1, 1)."""

    generator: torch.Generator
    device: torch.device
    count: int = 1

    @classmethod
    def seeded(cls, seed: int) -> "Draws":
        """On the CPU."""
        return cls(torch.Generator().manual_seed(seed), torch.device("cpu"))

    def of(self, count: int) -> "Draws":
        return replace(self, count=count)

    def random(self, *shape: int) -> Tensor:
        return torch.rand(self.count, *shape, generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.device)

    def integers(self, stop: int, *shape: int) -> Tensor:
        return torch.randint(stop, (self.count, *shape), generator=self.generator, device=self.device)

    def poisson(self, means: Tensor) -> Tensor:
        return torch.poisson(means, self.generator)

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return self.random(1, 1, 1) * (high - low) + low

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def sometimes(self, probability: float, low: float = 0, high: float = 1) -> Tensor:
        """Uniform with this probability, and otherwise 0."""
        return self.uniform(low, high) * self.chance(probability)

    def field(self, sigma: Tensor, *shape: int) -> Tensor:
        """Smooth noise with a mean of 0 and a deviation of 1."""
        noise = blurred(self.normal(*shape), sigma)
        deviation, mean = torch.std_mean(noise, (1, 2, 3), keepdim=True, correction=0)
        return (noise - mean) / (deviation + 1e-12)

    def arange(self, length: int) -> Tensor:
        return torch.arange(length, device=self.device)


def bell(squared: Tensor) -> Tensor:
    """exp(-squared)."""
    return (-squared.clamp(max=_NEGLIGIBLE)).exp() * (squared < _NEGLIGIBLE)


def blur_matrices(length: int, sigma: Tensor) -> Tensor:
    """(N, 1, length, length): a Gaussian of its own for each sample."""
    places = torch.arange(length, device=sigma.device)
    weights = bell((places[:, None] - places).square() / (2 * sigma.square()))
    return weights / weights.sum(-1, keepdim=True)


def blurred(images: Tensor, sigma: Tensor) -> Tensor:
    matrices = {length: blur_matrices(length, sigma) for length in set(images.shape[2:])}
    return matrices[images.shape[2]] @ images @ matrices[images.shape[3]].mT


def random_crops(pool: Tensor, side: int, draws: Draws) -> Tensor:
    """Of a pool of 8-bit views (N, Y, X, C), in any of the eight orientations, as (count, C, side, side) in [0, 1]."""
    steps = draws.arange(side)
    rows, columns = (
        torch.where(draws.random(1) < 0.5, steps, side - 1 - steps) + draws.integers(length - side + 1, 1)
        for length in pool.shape[1:3]
    )
    crops = pool[draws.integers(len(pool), 1, 1), rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2) / 255
    return torch.where(draws.chance(0.3), crops.mT, crops).contiguous()
