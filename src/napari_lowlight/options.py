"""The options of `enhance` and `decompose`. Every interface takes their types, defaults and help from here."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from .arrays.levels import Levels
from .errors import LowlightError

SMALLEST_TILE = 16
KEEP_DTYPE_HELP = "Round denoised measurements to the input's dtype, in place of float32. Files keep their size."
COMPRESS_HELP = "Compress TIFF without loss."
PHOTOS_ONLY, MEASUREMENTS_ONLY = ("exposure", "shadows", "in_range", "shared_gain"), ("neighbours",)
Function = TypeVar("Function", bound=Callable[..., Any])


class Options(BaseModel):
    """Bad values raise `LowlightError`. Each field's `title` says what it must be."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: Any = Field(  # `load_model` checks it, since its type needs torch
        "auto",
        title="a name, a file or a Model",
        description="auto takes photo for pictures from a camera, and fluorescence for measurements or in doubt.",
    )
    exposure: Literal["auto", "keep"] | Annotated[float, Field(gt=0, lt=1)] = Field(
        "auto",
        title="'auto', 'keep' or between 0 and 1",
        description="auto judges the scene, keep only denoises, and a number in (0, 1) is the wanted mean brightness.",
    )
    shadows: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = Field(
        "auto",
        title="'auto' or from 0 to 1",
        description="From one gain for a whole photo (0) to lifting only its dark part and holding its lights (1).",
    )
    strength: float = Field(
        1.0, ge=0, le=1, title="from 0 to 1", description="Blends from the input (0) to the full result (1)."
    )
    axes: str | None = Field(
        None,
        title="letters such as 'TZCYX'",
        description="One letter a dimension: T time, Z depth, C channel, P position, Y, X, and S for RGB(A).",
    )
    neighbours: Literal["auto", "Z", "T"] | None = Field(
        "auto",
        title="'auto', 'Z', 'T' or None",
        description="The axis along which nearby planes help to denoise a measurement; none takes each plane alone.",
    )
    in_range: tuple[float, float] | None = Field(
        None,
        title="(black, white)",
        description="The values of black and white in a photo, such as 0 and 4095 for 12 bits.",
    )
    shared_gain: bool = Field(
        True,
        title="True or False",
        description="Give a video or a stack of photos one gain that changes slowly, so that fades stay fades.",
    )
    tile_size: int | None = Field(
        None,
        ge=SMALLEST_TILE,
        title=f"a whole number of {SMALLEST_TILE} or more",
        description="Side of a tile in pixels. Smaller tiles need less memory and give the same result.",
    )
    device: str = Field("auto", title="a name", description="auto, cpu, cuda, cuda:N or mps.")

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in FIELDS:
                raise LowlightError(f"There is no option {name!r}: choose from {', '.join(FIELDS)}.") from None
            if isinstance(cause := problem.get("ctx", {}).get("error"), LowlightError):
                raise cause from None
            expected = FIELDS[name].title
            raise LowlightError(f"The {name.replace('_', ' ')} must be {expected}, not {options[name]!r}.") from None

    @field_validator("in_range", mode="before")
    @classmethod
    def _black_below_white(cls, in_range: object) -> object:
        return None if in_range is None else tuple(Levels.given(in_range))

    @field_validator("neighbours", mode="before")
    @classmethod
    def _any_letter_case(cls, neighbours: object) -> object:
        return {"z": "Z", "t": "T", "none": None}.get(str(neighbours).lower(), neighbours)

    @field_validator("device", mode="before")
    @classmethod
    def _device_by_name(cls, device: object) -> str:
        return str(device)  # it may be a torch.device

    def replace(self, **changes: Any) -> "Options":
        return Options(**dict(self) | changes)

    def applying_to(self, measurement: bool) -> "Options":
        """With the defaults for all that only concerns the other kind of model."""
        return self.replace(
            **{name: FIELDS[name].default for name in (PHOTOS_ONLY if measurement else MEASUREMENTS_ONLY)}
        )

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: value for name, value in self if value != FIELDS[name].default}


FIELDS = Options.model_fields


def help_of(name: str) -> str:
    return FIELDS[name].description or ""


def with_options(function: Function) -> Function:
    """Spell out a function's `**options` for `help()`: in its signature, and at "{options}" in its docstring."""
    signature = inspect.signature(function)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for name, field in FIELDS.items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    entries = (f"{name} : {field.title}\n{textwrap.indent(help_of(name), '    ')}" for name, field in FIELDS.items())
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", "\n".join(entries))
    return function
