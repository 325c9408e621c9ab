"""Quality of the bundled photo models, through enhance() with default settings."""

from pathlib import Path

import numpy as np
from common import lol_split, mean_scores, parser, read, read_pairs, report

from napari_lowlight import enhance, evaluate, imread
from napari_lowlight.io.folders import find_images
from napari_lowlight.samples import shipped


def photo_models(data, models):
    report("LOL eval15", "plain", "mean matched", "mean matched, grey SSIM")
    pairs = read_pairs(data / "lol/eval15")
    for model in models:
        results = [(enhance(low, model), high) for low, high in pairs]
        protocols = {}, {"match_mean": True}, {"match_mean": True, "grey_ssim": True}
        report(model, *(mean_scores(results, **protocol) for protocol in protocols))


def unseen_scenes(name, pairs):
    results = [(enhance(low), high) for low, high in pairs]
    error = np.mean([abs(result.mean() - high.mean()) / 255 for result, high in results])
    report(
        name,
        f"plain {mean_scores(results)}",
        f"mean matched {mean_scores(results, match_mean=True)}",
        f"exposure error {error:.3f}",
    )


def highlights_and_blacks(data):
    images = [read(path)[..., :3] for folder in ("night", "brackets/low") for path in find_images(data / folder)]
    clipped = [((enhance(image).max(-1) >= 254) & (image.max(-1) < 254)).mean() for image in images]
    report("newly clipped (a channel at 254 or more), worst image", f"{max(clipped):.2%}")
    report("sky of night/12.jpg, level", f"{enhance(read(data / 'night/12.jpg'))[:120, 250:].mean():.0f}")
    lit = [high for folder in ("brackets", "lol/train-sample") for _, high in read_pairs(data / folder)]
    lit += [shipped(f"{name}.png") for name in ("astronaut", "chelsea", "camera", "ihc")]
    scores = [
        evaluate(enhance(image, "photo"), image, metrics=["psnr"])["psnr"] for image in lit if image.mean() >= 0.4 * 255
    ]
    report(
        f"{len(scores)} well-lit photos against themselves",
        f"worst {min(scores):.1f} dB, median {np.median(scores):.1f} dB",
    )
    drops = []
    for image in lit:
        means = np.array(
            [enhance(np.rint(image * gain).astype("u1"), "photo").mean() for gain in np.geomspace(0.05, 1, 10)]
        )
        drops.append((np.maximum.accumulate(means) - means).max())
    report(
        f"darkening as the input brightens, {len(drops)} photos",
        f"worst {max(drops):.1f} levels, median {np.median(drops):.1f}",
    )


def flicker(data):
    def unsteadiness(frames):
        return np.abs(np.diff(np.log(frames.mean((1, 2, 3))))).mean()

    frames = imread(data / "night/skyline.mp4")[:120, ::2, ::2]
    report(
        "flicker over the input's (mean change of log brightness)",
        f"{unsteadiness(enhance(frames)) / unsteadiness(frames):.2f}",
    )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--lol", type=Path, help="the full LOL set, for its validation scenes")
    options.add_argument("--models", nargs="*", default=["photo", "rfr-cl", "rfr-sd", "udcl"])
    chosen = options.parse_args()
    photo_models(chosen.data, chosen.models)
    if chosen.lol:
        validation = lol_split(chosen.data, chosen.lol)[1]
        unseen_scenes("LOL validation", [(read(low), read(high)) for low, high in zip(*validation, strict=True)])
    unseen_scenes("brackets", read_pairs(chosen.data / "brackets"))
    highlights_and_blacks(chosen.data)
    flicker(chosen.data)
