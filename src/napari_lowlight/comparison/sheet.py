"""Labelled pictures in a grid."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..arrays.boxes import ceil_div
from ..arrays.levels import Levels

_SMALLEST_CELL, _GAP = 240, 6


def to_display(plane: np.ndarray, levels: Levels, longest: int | None = None) -> Image.Image:
    """A plane (Y, X, S) as 8-bit RGB."""
    unit = np.nan_to_num(levels.normalize(plane[..., : 3 if plane.shape[-1] >= 3 else 1])).clip(0, 1)
    picture = Image.fromarray(np.rint(np.broadcast_to(unit, (*unit.shape[:2], 3)) * 255).astype(np.uint8))
    if longest:
        picture.thumbnail((longest, longest))
    return picture


def contact_sheet(cells: Sequence[tuple[Image.Image, str]], columns: int | None = None) -> np.ndarray:
    """Each caption may have two lines. By default the grid is as square as can be."""
    columns = columns or math.ceil(math.sqrt(len(cells)))
    zoom = ceil_div(_SMALLEST_CELL, max(max(picture.size) for picture, _ in cells))
    cells = [(ImageOps.scale(picture, zoom, Image.Resampling.NEAREST), caption) for picture, caption in cells]
    width = max(_SMALLEST_CELL, *(picture.width for picture, _ in cells)) + _GAP
    text = width // 20
    height = max(picture.height for picture, _ in cells) + 3 * text
    font = ImageFont.load_default(text)
    sheet = Image.new("RGB", (columns * width, ceil_div(len(cells), columns) * height), "#202020")
    for number, (picture, caption) in enumerate(cells):
        cell = Image.new("RGB", (width - _GAP, height), "#202020")
        ImageDraw.Draw(cell).text((2, text // 3), caption, "white", font, spacing=text // 5)
        cell.paste(picture, (0, 3 * text))
        sheet.paste(cell, (number % columns * width, number // columns * height))
    return np.array(sheet)


def summary(scores: dict[str, object]) -> str:
    forms = {
        "psnr": "{:.2f} dB",
        "ssim": "SSIM {:.3f}",
        "nrmse": "NRMSE {:.3f}",
        "niqe": "NIQE {:.2f}",
        "lpips": "LPIPS {:.3f}",
        "snr_after": "SNR {:.1f} dB",
        "score": "score {:+.1f} dB",
    }
    return ", ".join(form.format(scores[name]) for name, form in forms.items() if name in scores)
