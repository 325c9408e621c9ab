"""From the ways in which files store colour to grey or RGB with straight alpha. All take and give (..., samples)."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageCms

PQ, HLG = 16, 18  # transfer characteristics, as ITU-T H.273 numbers them
_REFERENCE_WHITE, _HLG_PEAK, _PQ_PEAK = 203, 1000, 10_000  # in cd/m², from ITU-R BT.2408 and BT.2100
_HLG_GAMMA, _DISPLAY_GAMMA = 1.2, 2.4
_KNEE = 0.6  # of reference white. Brighter light is compressed into what is left.
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def white_of(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def from_unit(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values.clip(0, 1) * white_of(dtype))).astype(dtype)


def from_inks(inks: np.ndarray, profile: bytes | None, has_alpha: bool = False) -> np.ndarray:
    """CMYK. A profile is applied in 8 bits, which is all that Pillow offers."""
    unit = inks[..., :4] / white_of(inks.dtype)
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile)) if profile else None
    if source and source.profile.xcolor_space == "CMYK":
        row = Image.frombytes("CMYK", (unit[..., 0].size, 1), from_unit(unit, np.dtype(np.uint8)).tobytes())
        shown = ImageCms.profileToProfile(row, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
        rgb = np.asarray(shown).reshape(*unit.shape[:-1], 3) / 255
    else:
        rgb = (1 - unit[..., :3]) * (1 - unit[..., 3:])
    return np.concatenate([from_unit(rgb, inks.dtype), inks[..., 4 : 4 + has_alpha]], -1)


def from_lab(lab: np.ndarray) -> np.ndarray:
    """TIFF's CIELAB of 8 or 16 bits, whose a and b are signed, to 8-bit sRGB."""
    coded = (lab >> 8 * (lab.itemsize - 1)).astype(np.uint8)
    row = Image.frombytes("LAB", (coded[..., 0].size, 1), coded[..., :3].tobytes())
    return np.concatenate([np.asarray(row.convert("RGB")).reshape(*lab.shape[:-1], 3), coded[..., 3:]], -1)


def with_straight_alpha(pixels: np.ndarray) -> np.ndarray:
    """Undo a premultiplication by the last sample."""
    alpha = pixels[..., -1:]
    colours = np.divide(pixels[..., :-1], alpha, out=np.zeros(pixels[..., :-1].shape), where=alpha > 0)
    return np.concatenate([from_unit(colours, pixels.dtype), alpha], -1)


def from_hdr(coded: np.ndarray, transfer: int) -> np.ndarray:
    """16-bit RGB(A) of BT.2100 to that of BT.709. Up to the knee, light stays in proportion."""
    light = (_pq_light() if transfer == PQ else _hlg_scene_light()).take(coded[..., :3])
    if transfer == HLG:
        light *= (_HLG_PEAK / _REFERENCE_WHITE * (light @ _BT2020_LUMINANCE) ** (_HLG_GAMMA - 1))[..., None]
    light = (light.reshape(-1, 3) @ _BT2020_TO_BT709.T).reshape(light.shape).clip(min=0)
    # The brightest colour decides, so that hues stay.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(min=_KNEE)
    excess = (peak - _KNEE) / (1 - _KNEE)
    light *= ((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak)[..., None]
    return np.concatenate([from_unit(light ** (1 / _DISPLAY_GAMMA), coded.dtype), coded[..., 3:]], -1)


@cache
def _pq_light() -> np.ndarray:
    """By 16-bit code, in reference whites."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
    root = np.linspace(0, 1, 2**16) ** (1 / m2)
    return (((root - c1).clip(min=0) / (c2 - c3 * root)) ** (1 / m1) * _PQ_PEAK / _REFERENCE_WHITE).astype(np.float32)


@cache
def _hlg_scene_light() -> np.ndarray:
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    signal = np.linspace(0, 1, 2**16)
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12).astype(np.float32)
