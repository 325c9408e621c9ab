"""The numbers that would give a plane the light that it gets."""

from ...nets.base import SceneNetwork, mean_of
from ..base import Restorer
from .lighting import Lighting
from .shadows import dimmed_thumbnail


def options_in_use(restorer: Restorer, decided: object) -> dict[str, float]:
    network = restorer.model.network
    if not (isinstance(decided, Lighting) and isinstance(network, SceneNetwork)):
        return {}
    exposure = decided.exposure
    lit = network.tone(dimmed_thumbnail(decided.stats.picture, exposure, network.tone), exposure.log_gain.exp())
    return {"exposure": float(mean_of(lit)[0]), "shadows": float(exposure.shadows[0])}
