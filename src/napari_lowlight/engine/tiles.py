"""Render any region of a plane, tile by tile, with the same pixels as the whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..arrays.axes import Box, grid
from ..errors import LowlightError
from ..nets.base import Place, Region, lift_to, mean_of
from .device import choose_device, is_out_of_memory, mixed_precision, prepared
from .look import Look, bounded, to_unit
from .plan import Plan, round_up
from .tone import restore_flux, roll_off

Memo = dict[tuple[int, ...], list[Tensor]]
_TRAINED_PEAKS = (0.1, 1.0)  # a linear model knows planes whose thumbnails peak in this range
_TINY = 1e-6


@dataclass(frozen=True)
class Patch:
    """Pixels (N, Y, X, S) whose first row and column lie at `top` and `left` of their planes."""

    pixels: np.ndarray
    top: int = 0
    left: int = 0

    def __getitem__(self, box: Box) -> np.ndarray:
        rows, columns = shifted(box, self.top, self.left)
        return self.pixels[:, rows, columns]


def shifted(box: Box, top: int, left: int) -> Box:
    return slice(box[0].start - top, box[0].stop - top), slice(box[1].start - left, box[1].stop - left)


def extent(box: Box) -> tuple[int, int]:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def with_context(plan: Plan, box: Box) -> Box:
    """The pixels that rendering `box` needs."""
    align = plan.model.network.align
    rows, columns = (
        slice(max(at.start // align * align - plan.halo, 0), min(round_up(at.stop, align) + plan.halo, n))
        for at, n in zip(box, plan.layout.size, strict=True)
    )
    return rows, columns


class Renderer:
    """A plan applied to a batch of planes of one channel. `memo` keeps the work that exposure leaves alone."""

    def __init__(self, plan: Plan, look: Look, channel: int, memo: Memo | None = None) -> None:
        self.plan, self.memo, self.levels = plan, memo, plan.levels[channel]
        self.device = choose_device(plan.device)
        self.network = prepared(plan.model, self.device)
        self.constant = look.constant.numpy()
        self.grey = look.grey.view(-1, 1, 1, 1).to(self.device) if look.grey.any() else None
        self.border = look.border.to(self.device) if look.border.any() else None
        with torch.inference_mode():
            thumbnail, exposure = look.thumbnail.to(self.device), plan.exposure_for(look).to(self.device)
            self.thumbnail, self.gain = thumbnail, lift_to(thumbnail, exposure)
            if plan.model.linear:
                peak = thumbnail.amax((1, 2, 3), keepdim=True).clamp(min=_TINY)
                self.rescale = peak.clamp(*_TRAINED_PEAKS) / peak
                thumbnail = thumbnail * self.rescale
                exposure = mean_of(thumbnail)
            with mixed_precision(self.device):
                self.scene = self.network.analyze(thumbnail, exposure)

    def allocate(self, box: Box) -> list[Patch]:
        shape = (len(self.constant), *extent(box))
        empty = (np.empty((*shape, layout.samples), dtype) for layout, dtype in self.plan.outputs)
        return [Patch(pixels, box[0].start, box[1].start) for pixels in empty]

    def render(self, source: Patch, box: Box) -> list[np.ndarray]:
        targets = self.allocate(box)
        for _ in self.fill(source, box, targets):
            pass
        return [target.pixels for target in targets]

    def fill(self, source: Patch, box: Box, targets: list[Patch], step: Any = None) -> Iterator[int]:
        """Render `box` into `targets`, and yield the number of pixels in each finished tile."""
        align = self.network.align
        for part in grid(extent(box), step or self.plan.step):
            tile = shifted(part, -box[0].start, -box[1].start)
            try:
                self._render_tile(source, tile, targets)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if max(extent(tile)) <= align:
                    raise LowlightError(f"The device {self.device} has no memory left; use the CPU.") from None
            else:
                yield len(self.constant) * extent(tile)[0] * extent(tile)[1]
                continue
            # Outside the handler, so that the failed attempt's tensors are free again.
            yield from self.fill(source, tile, targets, [round_up(-(-n // 2), align) for n in extent(tile)])

    @torch.inference_mode()
    def _render_tile(self, source: Patch, box: Box, targets: list[Patch]) -> None:
        plan, colours = self.plan, self.plan.layout.colours
        context = with_context(plan, box)
        unit, gaps = to_unit(source[context][..., :colours], self.levels)
        core = shifted(box, context[0].start, context[1].start)
        layers = self._restore(unit.to(self.device), gaps, context, core)
        original = source[box]
        if plan.parts:
            self._write_parts(layers, original[..., :colours], [target[box] for target in targets])
        else:
            self._write_enhanced(layers[0], original, targets[0][box], gaps is not None)

    def _restore(self, unit: Tensor, gaps: Tensor | None, context: Box, core: Box) -> list[Tensor]:
        """The core of a tile, restored and, for a decomposition, with its light before and after."""
        plan, network, (height, width) = self.plan, self.network, extent(context)
        inside = (..., *core)
        place = Place(context[0].start, context[1].start, *plan.layout.size)
        if gaps is not None:
            filling = Region([place], (height, width)).sample(self.thumbnail[:, : unit.shape[1]])
            unit = torch.where(gaps.to(self.device), filling, unit)
        seen = bounded(unit, plan.model.linear)
        tile = seen * self.rescale if plan.model.linear else seen
        if height % network.stride or width % network.stride:
            tile = F.pad(tile, (0, -width % network.stride, 0, -height % network.stride), mode="replicate")
        tile, region = tile.expand(-1, 3, -1, -1), Region([place], (tile.shape[2], tile.shape[3]))
        with mixed_precision(self.device):
            restored = network.decode(self._encode(tile, region), self.scene, region)
            lights = [*network.lighting(tile, restored, self.scene, region)] if plan.parts else []
        restored = self._as_input(restored[..., :height, :width], unit)
        lights = [self._as_input(light[inside], unit) for light in lights]
        if plan.model.linear:
            # What the network was not shown, such as a hot pixel, goes back where it was.
            result = (restore_flux(restored / self.rescale, seen) + (unit - seen))[inside]
            return [result, *[lights[0] / self.rescale] * 2] if lights else [result]
        border = None if self.border is None else region.sample(self.border)[inside] > 0
        return self._finish_photo(restored[inside], seen[inside], lights, border)

    def _finish_photo(
        self, restored: Tensor, seen: Tensor, lights: list[Tensor], border: Tensor | None
    ) -> list[Tensor]:
        result = roll_off(restored, seen, self.gain)
        if border is not None:
            result.masked_fill_(border & (seen.amax(1, keepdim=True) == 0), 0)
        if not lights:
            return [result]
        # The roll-off is a change of light, so it goes to the relit layer and not to the reflectance.
        held = (result.amax(1, keepdim=True) + 1e-3) / (restored.amax(1, keepdim=True).clamp(min=0) + 1e-3)
        return [result, lights[0], lights[1].clamp(min=_TINY) * held]

    def _encode(self, tile: Tensor, region: Region) -> list[Tensor]:
        if self.memo is None:
            return self.network.encode(tile, self.scene, region)
        key = (*region.places[0], *region.size)
        if key not in self.memo:
            self.memo[key] = self.network.encode(tile, self.scene, region)
        return self.memo[key]

    def _as_input(self, image: Tensor, like: Tensor) -> Tensor:
        """Grey stays exactly grey."""
        if like.shape[1] == 1:
            return image.mean(1, keepdim=True)
        return image if self.grey is None else torch.where(self.grey, image.mean(1, keepdim=True), image)

    def _in_units(self, unit: Tensor) -> np.ndarray:
        """(N, C, Y, X) on the device to (N, Y, X, C) in the image's units."""
        values = np.moveaxis(unit.mul_(self.levels.span).cpu().numpy(), 1, -1)
        return values + self.levels.black if self.levels.black else values

    def _blend(self, result: np.ndarray, original: np.ndarray, has_gaps: bool) -> np.ndarray:
        strength = self.plan.strength
        if strength < 1:
            with np.errstate(invalid="ignore"):
                result = original + strength * (result - original)
        return np.where(np.isfinite(original), result, original) if has_gaps else result

    def _write_enhanced(self, unit: Tensor, original: np.ndarray, target: np.ndarray, has_gaps: bool) -> None:
        colours = unit.shape[1]
        result = self._blend(self._in_units(unit), original[..., :colours], has_gaps)
        if target.dtype.kind != "f":
            limits = np.iinfo(target.dtype)
            highest = np.nextafter(result.dtype.type(limits.max + 1), 0)  # the limit itself may round upwards
            result = np.clip(np.rint(result, out=result), limits.min, highest, out=result)
        for colour in range(colours):  # three long runs are much faster than one of triples
            target[..., colour] = result[..., colour]
        target[..., colours:] = original[..., colours:]
        target[self.constant] = original[self.constant]

    def _write_parts(self, layers: list[Tensor], original: np.ndarray, targets: list[np.ndarray]) -> None:
        result, before, after = layers
        after = torch.lerp(before, after, self.plan.strength)
        enhanced = self._blend(self._in_units(result), original, original.dtype.kind == "f")
        light, relit = (
            np.moveaxis((layer * self.levels.span + max(self.levels.black, 0)).cpu().numpy(), 1, -1)
            for layer in (before, after)
        )
        enhanced[self.constant], relit[self.constant] = original[self.constant], light[self.constant]
        reflectance = enhanced / relit
        with np.errstate(invalid="ignore"):
            noise = original - reflectance * light
        for target, layer in zip(targets, (reflectance, light, relit, noise), strict=True):
            target[...] = layer
