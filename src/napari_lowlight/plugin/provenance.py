"""What a layer remembers, in its metadata, of where it comes from."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.history import extended

FILE_KEY = "lowlight_file"  # a `Provenance`
RESULT_KEY = "lowlight"  # the settings and the source of a result
TEMPORARY = "lowlight_temporary"  # marks previews, grids and maps, which are no inputs


@dataclass(frozen=True)
class Provenance:
    """What the writer needs of a layer's file, and napari has no place for."""

    fields: dict[str, Any] = field(default_factory=dict)  # of its `Picture`
    path: Path | None = None
    series: int = 0
    axes: str = ""  # of the image in the file
    channel: int | None = None  # if the layer is one of several
    channels: int = 1
    layer_name: str = ""
    channel_name: str = ""  # which holds while the layer keeps `layer_name`

    def name_for(self, layer_name: str) -> str:
        is_unchanged = re.fullmatch(rf"{re.escape(self.layer_name)}( \[\d+\])?", layer_name)  # napari numbers twins
        return self.channel_name if self.layer_name and is_unchanged else layer_name

    def enhanced(self, source_name: str, result_name: str, record: str, depth: np.dtype) -> "Provenance":
        """It stays the same channel. `record` says how it was made, and `depth` what its floats were measured in."""
        fields = {"depth": depth} | self.fields | {"history": extended(self.fields.get("history", ""), record)}
        return replace(self, fields=fields, layer_name=result_name, channel_name=self.name_for(source_name))

    def derived(self) -> "Provenance":
        """For a map or a Retinex layer, which is no longer that channel and goes by its layer's name."""
        return replace(self, fields=self.fields | {"depth": None}, layer_name="")
