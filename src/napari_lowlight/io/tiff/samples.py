"""What the samples of a TIFF page mean: grey, colours, channels or alpha."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from ...errors import LowlightError
from ..colours import from_inks, from_lab, with_straight_alpha

Conversion = Callable[[np.ndarray], np.ndarray]  # of (..., samples)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_RAMP_TOLERANCE = 1.5  # of 255 levels


class Meaning(NamedTuple):
    conversions: list[Conversion]
    are_channels: bool = False  # and not the colours of a picture
    lut: np.ndarray | None = None  # (256, 3), where a palette only says how to show the values


def needs_libtiff(page: TiffPage) -> bool:
    """tifffile converts YCbCr only in JPEG."""
    return page.photometric == PHOTOMETRIC.YCBCR and (page.compression not in _JPEG or page.planarconfig != 1)


def meaning_of(page: TiffPage, from_microscope: bool) -> Meaning:
    space, count = page.photometric, page.samplesperpixel
    has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHA
    straighten: list[Conversion] = [with_straight_alpha] * (tuple(page.extrasamples) == (EXTRASAMPLE.ASSOCALPHA,))
    if page.colormap is not None and (space == PHOTOMETRIC.PALETTE or page.parent.is_imagej):
        return _palette(page, from_microscope)
    if space == PHOTOMETRIC.MINISWHITE and page.parent.is_imagej:  # its "inverted LUT"
        return Meaning([], lut=np.repeat(np.arange(255, -1, -1, dtype=np.uint8)[:, None], 3, 1))
    if space in (*_GREY, PHOTOMETRIC.PALETTE):
        steps: list[Conversion] = [partial(_in_8_bits, bits=page.bitspersample)] * (page.bitspersample < 8)
        if space == PHOTOMETRIC.MINISWHITE:
            steps.append(partial(_inverted, bits=max(page.bitspersample, 8), count=count - has_alpha))
        return Meaning(steps + straighten, are_channels=not (count == 2 and has_alpha))
    if space in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        narrow = isinstance(page.bitspersample, int) and page.bitspersample < 8
        steps = [partial(_in_8_bits, bits=page.bitspersample)] * narrow
        return Meaning(steps + straighten, are_channels=count not in (3, 4) or page.parent.is_lsm)
    if space == PHOTOMETRIC.SEPARATED and count - len(page.extrasamples) == 4:
        return Meaning([partial(from_inks, profile=page.iccprofile, has_alpha=has_alpha), *straighten])
    if space == PHOTOMETRIC.CIELAB and count in (3, 4) and page.bitspersample in (8, 16):
        return Meaning([from_lab])
    raise LowlightError(f"its colour space is {getattr(space, 'name', space)}; save it as RGB or grey")


def converted(data: Any, axes: str, conversions: list[Conversion]) -> tuple[Any, str]:
    """A numpy or dask array after its conversions, with any samples last."""
    if not conversions:
        return data, axes
    data = np.moveaxis(data, axes.index("S"), -1) if "S" in axes else data[..., None]
    for convert in conversions:
        if isinstance(data, np.ndarray):
            data = convert(data)
        else:
            sample = convert(np.zeros((1,) * (data.ndim - 1) + data.shape[-1:], data.dtype))
            data = data.map_blocks(convert, chunks=(*data.chunks[:-1], sample.shape[-1:]), meta=sample[:0])
    return (data, axes.replace("S", "") + "S") if data.shape[-1] > 1 else (data[..., 0], axes.replace("S", ""))


def _lut_of(colormap: np.ndarray) -> np.ndarray:
    """Some programs write 8-bit colours where TIFF wants 16."""
    return (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T


def _palette(page: TiffPage, from_microscope: bool) -> Meaning:
    """Microscopes store measurements as the indices, and their palette is only a way to show them."""
    table = _lut_of(page.colormap)
    inner = table[1:-1].astype(float)  # the ends may be coloured, to mark clipping
    ramp = np.arange(1, len(table) - 1)[:, None] * (inner[-1:] / (len(table) - 2))
    is_ramp = len(table) >= 256 and inner.any() and np.abs(inner - ramp).max() <= _RAMP_TOLERANCE
    is_grey = (table == table[:, :1]).all()
    if page.samplesperpixel == 1 and (is_ramp or from_microscope) and len(table) >= 256:
        return Meaning([], lut=None if is_ramp and is_grey else table[:: len(table) // 256])
    return Meaning([partial(_looked_up, table=table[:, :1] if is_grey else table)])


def _looked_up(indices: np.ndarray, table: np.ndarray) -> np.ndarray:
    alpha = indices[..., 1:2].astype(np.uint8)
    return np.concatenate([table.take(indices[..., 0], 0, mode="clip"), alpha], -1)


def _in_8_bits(values: np.ndarray, bits: int) -> np.ndarray:
    return (values.astype(np.uint16) * 255 // (2**bits - 1)).astype(np.uint8)


def _inverted(values: np.ndarray, bits: int, count: int) -> np.ndarray:
    """The first `count` samples with black at the low end."""
    white = {"u": 2**bits - 1, "i": -1, "f": 1}[values.dtype.kind]
    return np.concatenate([white - values[..., :count], values[..., count:]], -1)
