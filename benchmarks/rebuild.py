"""Rebuild a bundled model, or the NIQE model, from public data. docs/training.md names the sets."""

from pathlib import Path

import numpy as np
from common import lol_split, parser, read, unpaired

from napari_lowlight import train
from napari_lowlight.io.folders import find_images
from napari_lowlight.io.pairing import pair_folders
from napari_lowlight.metrics.niqe import fit_pristine

STAGES = {
    "photo": ("supervised", ["photo-base", "photo"]),
    "fluorescence": ("supervised", ["fluorescence"]),
    "rfr-cl": ("rfr-cl", ["base", "bundled"]),
    "rfr-sd": ("rfr-sd", ["base", "bundled"]),
    "udcl": ("udcl", ["base", "bundled"]),
}


def w2s_fields(folder, first, last):
    pairs = pair_folders(folder / "images_avg1_8bit", folder / "images_avg400_8bit").complete()
    return tuple(zip(*(pair for pair in pairs if first <= int(pair[0].name.split("_")[2]) <= last), strict=True))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("name", choices=[*STAGES, "niqe"])
    options.add_argument("output", type=Path)
    options.add_argument("--lol", type=Path)
    options.add_argument("--w2s", type=Path)
    options.add_argument("--photos", type=Path, nargs="+")
    options.add_argument("--steps", type=int, help="shorten every stage, as a trial")
    chosen = options.parse_args()
    if chosen.name == "niqe":
        paths = [path for folder in chosen.photos for path in find_images(folder)]
        mean, covariance = fit_pristine(read(path)[..., :3] / np.float32(255) for path in paths)
        np.savez(chosen.output, mu_pris_param=mean, cov_pris_param=covariance)
        raise SystemExit
    if chosen.name == "fluorescence":
        images, validation = w2s_fields(chosen.w2s, 1, 45), w2s_fields(chosen.w2s, 76, 80)
    else:
        images, validation, scenes = lol_split(chosen.data, chosen.lol)
        images = unpaired(images, scenes) if chosen.name == "udcl" else images
    (recipe, presets), model = STAGES[chosen.name], None
    for preset in presets:
        shared = {"validation": validation, "photos": chosen.photos, "steps": chosen.steps, "progress": True}
        model = train(*images, recipe=recipe, preset=preset, init=model, **shared)
        print(preset, model.card.summary)
    model.save(chosen.output)
