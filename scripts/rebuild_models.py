"""Rebuild a bundled model, or NIQE's pristine model, from public data. docs/models.md names the sets."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from cards import CARDS
from clean_views import micrograph_views, photo_views
from public_sets import lol_pairs, unpaired, w2s_pairs

from napari_lowlight import LowlightError, imread, load_model, train
from napari_lowlight.arrays.boxes import ceil_div
from napari_lowlight.io.atomic import atomic, check_writable
from napari_lowlight.io.folders import find_images
from napari_lowlight.metrics.niqe import fit_pristine
from napari_lowlight.models.store import Model, write_tensors

Item = TypeVar("Item")

# For each model: its recipe, the presets that it goes through, and the data that they need.
STAGES = {
    "photo": ("supervised", ["photo-base", "photo"], ["lol", "photos"]),
    "fluorescence": ("supervised", ["fluorescence"], ["w2s", "photos", "micrographs"]),
    "rfr-cl": ("rfr-cl", ["base", "bundled"], ["lol"]),
    "rfr-sd": ("rfr-sd", ["base", "bundled"], ["lol"]),
    "udcl": ("udcl", ["base", "bundled"], ["lol", "photos"]),
}
# Of one folder. Some sets show the same kind of scene hundreds of times.
_MOST_PHOTOS, _MOST_MICROGRAPHS = 250, 120


def rebuild(chosen: argparse.Namespace) -> None:
    (recipe, presets, needs), rng = STAGES[chosen.name], np.random.default_rng(0)
    training, validation = w2s_pairs(chosen.w2s) if "w2s" in needs else lol_pairs(chosen.lol)
    low, normal = (_thinned(side, chosen.images) for side in (unpaired(training) if recipe == "udcl" else training))
    held = tuple(_thinned(side, chosen.images and ceil_div(chosen.images, 10)) for side in validation)
    folders = {kind: getattr(chosen, kind) if kind in needs else [] for kind in ("photos", "micrographs")}
    photos = list(photo_views(_files(folders["photos"], chosen.images or _MOST_PHOTOS), rng))
    if folders["photos"] and not photos:
        raise LowlightError("None of the photos is large and bright enough.")
    files = _files(folders["micrographs"], chosen.images or _MOST_MICROGRAPHS)
    micrographs = list(micrograph_views([*normal, *files], rng)) if files else []

    model, stages = None, []
    for preset in presets:
        model = train(
            low, normal, recipe=recipe, preset=preset, init=model, validation=held, photos=photos + micrographs or None,
            progress=True, steps=chosen.steps, device=chosen.device,
        )  # fmt: skip
        run = model.card.training
        print(f"{preset}: {model.card.summary} {1000 * run['seconds'] / run['steps']:.0f} ms a step.", flush=True)
        stages.append({name: run[name] for name in ("config", "steps", "psnr_after", "protocol")})

    stacks, names = sum(view.ndim == 3 for view in micrographs), [f.name for kind in folders.values() for f in kind]
    counts = {"pairs": len(low), "photos": len(photos), "micrographs": len(micrographs) - stacks, "stacks": stacks}
    card = CARDS[chosen.name]
    data = card.data.format(**counts, folders=", ".join(names))
    model.card = replace(card, data=data, training={"steps": stages[-1]["steps"], "stages": stages})
    save_in_float16(model, chosen.output)


def save_in_float16(model: Model, path: Path) -> None:
    """The meter stays in float32: it is small, and some of its spreads are beyond float16's range."""
    tensors, header = model.pack()
    narrow = {name: tensor.half() if name.startswith("network.") else tensor for name, tensor in tensors.items()}
    write_tensors(path, narrow, header)
    load_model(path)  # raises if a weight has overflowed


def rebuild_niqe(chosen: argparse.Namespace) -> None:
    photos = (np.asarray(imread(path))[..., :3] / np.float32(255) for path in _files(chosen.photos, chosen.images))
    mean, covariance = fit_pristine(photos)
    with atomic(chosen.output) as draft, draft.open("wb") as file:
        np.savez(file, mu_pris_param=mean, cov_pris_param=covariance)


def _files(folders: Sequence[Path], most: int | None) -> list[Path]:
    return [path for folder in folders for path in _thinned(find_images(folder), most)]


def _thinned(items: list[Item], most: int | None) -> list[Item]:
    """Evenly, so that both sides of a set of pairs keep the same ones."""
    count = min(len(items), most or len(items))
    return [items[number * len(items) // count] for number in range(count)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[*STAGES, "niqe"])
    parser.add_argument("output", type=Path, help="the file to write, which must not exist")
    parser.add_argument("--lol", type=Path, help="the folder that holds our485")
    parser.add_argument("--w2s", type=Path, help="the folder that holds images_avg1_8bit")
    parser.add_argument("--photos", type=Path, nargs="+", help="folders of well-lit photos")
    parser.add_argument("--micrographs", type=Path, nargs="+", help="folders of micrographs and stacks")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, help="for a trial: the length of every stage")
    parser.add_argument("--images", type=int, help="for a trial: the most images of each set")
    chosen = parser.parse_args(arguments)
    needs = ["photos"] if chosen.name == "niqe" else STAGES[chosen.name][2]
    if missing := [f"--{need}" for need in needs if not getattr(chosen, need)]:
        parser.error(f"{chosen.name} needs {' and '.join(missing)}")
    if chosen.output.exists():
        parser.error(f"{chosen.output} exists already")
    try:
        check_writable(chosen.output)
        (rebuild_niqe if chosen.name == "niqe" else rebuild)(chosen)
    except LowlightError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
