"""Render arrays that are in memory."""

from collections.abc import Iterator

import numpy as np

from ..arrays.axes import Index
from ..progress import Job, Progress
from .plan import Plan
from .survey import look_at
from .tiles import Patch, Renderer

BATCH_PIXELS = 2**18  # small planes go through the network together, up to this many pixels
_MOST_PLANES = 64


def planes_per_batch(plan: Plan) -> int:
    height, width = plan.layout.size
    return max(1, min(_MOST_PLANES, BATCH_PIXELS // (height * width)))


def render_array(plan: Plan, image: np.ndarray) -> Job[list[np.ndarray]]:
    results = [np.empty(layout.shape, dtype) for layout, dtype in plan.outputs]
    targets = [plan.layout.to_planes(result) for result in results]
    done, total = 0, image.size // plan.layout.samples
    for pixels in fill_planes(plan, plan.layout.to_planes(image), targets):
        done += pixels
        yield Progress(done, total)
    return results


def fill_planes(plan: Plan, planes: np.ndarray, targets: list[np.ndarray], first_channel: int = 0) -> Iterator[int]:
    """Render whole planes (*stack, Y, X, S) into `targets`, and yield pixel counts."""
    layout, size = plan.layout, planes_per_batch(plan)
    whole = slice(0, layout.size[0]), slice(0, layout.size[1])
    by_channel: dict[int, list[Index]] = {}
    for index in np.ndindex(planes.shape[:-3]):
        by_channel.setdefault(first_channel + layout.channel(index), []).append(index)
    for channel, indices in by_channel.items():
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            # One plane is a view, so a large one is never copied.
            where = (*batch[0], None) if len(batch) == 1 else tuple(np.transpose(batch))
            source = Patch(planes[where])
            look = look_at(source.__getitem__, layout, plan.levels[channel], plan.model.linear)
            renderer = Renderer(plan, look, channel)
            if len(batch) == 1:
                yield from renderer.fill(source, whole, [Patch(target[where]) for target in targets])
                continue
            for target, result in zip(targets, renderer.render(source, whole), strict=True):
                target[where] = result
            yield len(batch) * layout.size[0] * layout.size[1]
