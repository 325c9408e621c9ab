"""Training settings. Every ablation of the papers is a field, and their own settings are a preset."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..arrays.levels import Levels
from ..errors import LowlightError

DEFAULT_MINUTES = 5.0
SELF_SUPERVISED_MINUTES = 0.9  # with the measuring before and the scoring after, a minute
Beta = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Config(BaseModel):
    """What all recipes share. The defaults fine-tune a trained model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    recipe: str
    init: str | None = None
    steps: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0)
    epochs: int | None = Field(None, ge=1)
    batch: int = Field(6, ge=1)
    crop: int = Field(128, ge=32, multiple_of=16)
    optimizer: Literal["muon", "adamw"] = "muon"
    rate: float = Field(5e-4, gt=0)
    betas: tuple[Beta, Beta] = (0.9, 0.99)
    weight_decay: float = Field(0.01, ge=0)
    muon_weight_decay: float | None = Field(None, ge=0)
    gradient_limit: float = Field(0.5, gt=0)
    warm_up_steps: int = Field(20, ge=1)
    schedule: Literal["linear", "cosine"] = "linear"
    decay_from: float = Field(0.4, ge=0, lt=1)
    ssim_weight: float = Field(0.4, ge=0, le=1)
    dark_error_weight: float = Field(1, ge=0)
    in_range: tuple[float, float] | None = None
    seed: int = Field(0, ge=0, lt=2**63)
    device: str = "auto"

    @field_validator("in_range")
    @classmethod
    def _black_below_white(cls, in_range: tuple[float, float] | None) -> tuple[float, float] | None:
        return in_range and Levels.given(in_range)[:]


class PairedConfig(Config):
    reframed_share: Share = 0
    tinted_share: Share = 0


class SupervisedConfig(PairedConfig):
    linear: bool | None = None
    darkened_share: Share = 0
    fluorescence_share: Share = 0
    resaved_share: Share = 0
    retinex_weight: float = Field(0.02, ge=0)
    shadows_weight: float = Field(0, ge=0)
    perceptual_weight: float = Field(0, ge=0)
    vgg_file: str | None = None


# These would change what a pixel measures, or reward how a result looks.
PHOTO_SETTINGS = (
    "darkened_share", "resaved_share", "reframed_share", "tinted_share", "shadows_weight", "perceptual_weight",
)  # fmt: skip


class SelfSupervisedConfig(Config):
    batch: int = Field(4, ge=1)
    crop: int = Field(64, ge=32, multiple_of=16)
    rate: float = Field(4e-4, gt=0)
    flux_weight: float = Field(50, ge=0)


class RFRConfig(PairedConfig):
    batch: int = Field(4, ge=1)
    crop: int = Field(96, ge=32, multiple_of=16)
    decomposition: Literal["learned", "none", "classical"] = "learned"
    decomposition_share: float = Field(0.1, ge=0, lt=1)
    weighted_negatives: bool = True
    progressive: bool = True
    temperature: float = Field(0.5, gt=0)
    decomposition_weight: float = Field(0.1, ge=0)
    fine_tuning_rate: float | None = Field(None, gt=0)


class UDCLConfig(Config):
    rate: float = Field(2e-4, gt=0)
    betas: tuple[Beta, Beta] = (0.5, 0.999)
    size: Literal["compact", "paper"] = "compact"
    skips: bool = True
    residual_blocks: bool = True
    adversarial_weight: float = Field(0.3, ge=0)
    pixel_contrast_weight: float = Field(0.02, ge=0)  # at the paper's weight, the generator paints spots
    patch_contrast_weight: float = Field(0.03, ge=0)
    identity_weight: float = Field(10, ge=0)
    darkened_identity_weight: float = Field(50, ge=0)
    warm_up_share: Share = 0
    reframed_share: Share = 0
    unpaired_batch: int = Field(1, ge=1)
    vgg: Literal["vgg19", "vgg16"] = "vgg19"
    vgg_file: str | None = None


CONFIGS: dict[str, type[Config]] = {
    "supervised": SupervisedConfig,
    "self-supervised": SelfSupervisedConfig,
    "rfr-cl": RFRConfig,
    "rfr-sd": RFRConfig,
    "udcl": UDCLConfig,
}

_RFR_PAPER = {
    "init": "scratch", "epochs": 600, "decomposition_share": 0.5, "optimizer": "adamw", "betas": (0.9, 0.999),
    "rate": 1e-4, "fine_tuning_rate": 5e-5, "schedule": "cosine", "ssim_weight": 0.8, "batch": 8, "crop": 256,
}  # fmt: skip
_FROM_SCRATCH = {"init": "scratch", "rate": 2e-3, "weight_decay": 0.05, "ssim_weight": 0.8, "batch": 16}
_RFR_BASE = {**_FROM_SCRATCH, "steps": 11_700, "crop": 128, "decomposition_share": 0.25}

UDCL_PAPER_WEIGHTS = {
    "adversarial_weight": 1, "pixel_contrast_weight": 0.5, "patch_contrast_weight": 1, "identity_weight": 10,
    "darkened_identity_weight": 0,
}  # fmt: skip
# The runs that gave the bundled models their weights.
_LAST_STAGE = {"warm_up_steps": 300, "decay_from": 1 / 3}
_RFR_BUNDLED = {
    **_LAST_STAGE, "batch": 8, "crop": 256, "rate": 1.2e-3, "muon_weight_decay": 0.08, "decomposition_share": 0,
    "reframed_share": 0.3, "tinted_share": 0.15,
}  # fmt: skip

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "supervised": {
        "photo-base": {
            **_FROM_SCRATCH, "steps": 48_700, "crop": 320, "darkened_share": 0.38, "fluorescence_share": 0.06,
        },
        "photo": {
            **_LAST_STAGE, "steps": 37_220, "batch": 33, "crop": 256, "rate": 1.5e-3, "muon_weight_decay": 0.06,
            "darkened_share": 18 / 33, "resaved_share": 3 / 33, "reframed_share": 0.6, "tinted_share": 0.3,
            "ssim_weight": 0.5, "shadows_weight": 0.15, "perceptual_weight": 0.04,
        },
        "fluorescence": {
            **_LAST_STAGE, "init": "scratch", "linear": True, "steps": 62_940, "batch": 37, "crop": 176, "rate": 1.5e-3,
            "muon_weight_decay": 0.05, "gradient_limit": 1, "fluorescence_share": 34 / 37, "dark_error_weight": 0.5,
        },
    },
    "self-supervised": {},
    "rfr-cl": {"paper": _RFR_PAPER, "base": _RFR_BASE, "bundled": {**_RFR_BUNDLED, "steps": 13_120}},
    "rfr-sd": {"paper": _RFR_PAPER, "base": _RFR_BASE, "bundled": {**_RFR_BUNDLED, "steps": 12_180}},
    "udcl": {
        "paper": {
            **UDCL_PAPER_WEIGHTS, "init": "scratch", "size": "paper", "epochs": 200, "decay_from": 0.5,
            "optimizer": "adamw", "weight_decay": 0, "batch": 1, "crop": 512,
        },
        "base": {"init": "scratch", "steps": 7000, "crop": 96, "rate": 2e-3, "betas": (0.9, 0.99), "warm_up_share": 1},
        "bundled": {
            **_LAST_STAGE, "steps": 7780, "batch": 16, "unpaired_batch": 4, "crop": 192, "rate": 6e-4,
            "betas": (0.9, 0.99), "muon_weight_decay": 0.02, "gradient_limit": 20, "reframed_share": 0.6,
            "darkened_identity_weight": 70, "ssim_weight": 3 / 7, "vgg": "vgg16",
        },
    },
}  # fmt: skip


def make_config(recipe: str, preset: str | None = None, **options: Any) -> Config:
    """A recipe's defaults, overridden by a preset and then by the options that are not None."""
    if not isinstance(recipe, str) or recipe not in CONFIGS:
        raise LowlightError(f"Unknown recipe {recipe!r}: choose from {', '.join(CONFIGS)}.")
    if preset is not None and str(preset) not in PRESETS[recipe]:
        known = f"choose from {', '.join(PRESETS[recipe])}" if PRESETS[recipe] else "it has none"
        raise LowlightError(f"Unknown preset {preset!r} for {recipe}: {known}.")
    values = dict(PRESETS[recipe][preset]) if preset else {}
    options = {name: value for name, value in options.items() if value is not None}
    lengths = {"steps", "minutes", "epochs"}
    if lengths & options.keys():
        values = {name: value for name, value in values.items() if name not in lengths}
    elif not lengths & values.keys():
        values["minutes"] = SELF_SUPERVISED_MINUTES if recipe == "self-supervised" else DEFAULT_MINUTES
    try:
        return CONFIGS[recipe](**{**values, **options, "recipe": recipe})
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].lower()
        raise LowlightError(f"Bad setting {first['loc'][0]}={first['input']!r} for {recipe}: {problem}.") from None
