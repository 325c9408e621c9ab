"""The four layers of a decomposition, and how to put them together again."""

from typing import Any, NamedTuple

import numpy as np

_DISPLAY_GAMMA = 2.2


class Retinex(NamedTuple):
    """``reflectance * relit`` is the enhanced image; ``reflectance * illumination + noise`` is the input.

    Reflectance has no unit, and the others are in the input's. Alpha is left out. For a colour image,
    `illumination` and `relit` keep a colour axis of length 1 (3 for RFR), so the products broadcast.
    """

    reflectance: Any
    illumination: Any
    relit: Any
    noise: Any

    def recombine(self, stops: Any = 0.0, *, linear: bool = False) -> Any:
        """Dodge and burn: relight by `stops`, a number or a map that broadcasts against `relit`.

        A stop doubles the light. Photos store light through a gamma curve; pass `linear` for data that does not.

        >>> Retinex(np.full(2, 0.5), 1.0, np.full(2, 100.0), 0.0).recombine(np.array([0, 1]), linear=True)
        array([ 50., 100.])
        """
        return self.reflectance * (self.relit * np.float32(2) ** (stops / (1 if linear else _DISPLAY_GAMMA)))
