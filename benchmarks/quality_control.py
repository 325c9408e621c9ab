"""Whether the score of `evaluate(result, raw=...)`, which sees no reference, ranks results as PSNR does."""

from itertools import combinations

import numpy as np
from common import parser, psnr, read, report
from scipy import ndimage

from napari_lowlight import enhance, evaluate, imread
from napari_lowlight.comparison.baselines import FOR_MEASUREMENTS
from napari_lowlight.io.folders import find_images

ASKED = ("raw", "fluorescence", "blurred by 4")


def candidates(noisy):
    raw, denoised = np.asarray(noisy, "f4"), np.asarray(enhance(noisy, "fluorescence"))
    planes = raw.reshape(-1, *raw.shape[-2:], 1)
    found = {
        name: np.stack([run(plane) for plane in planes]).reshape(raw.shape) for name, run in FOR_MEASUREMENTS.items()
    }
    found |= {"fluorescence": denoised, "at half strength": (raw + denoised) / 2}
    for sigma in (2, 4, 8):
        found[f"blurred by {sigma}"] = ndimage.gaussian_filter(denoised, sigma, axes=(-2, -1))
    return found


def agreement(psnrs, scores, names):
    pairs = list(combinations(names, 2))
    return f"{sum((psnrs[a] < psnrs[b]) == (scores[a] < scores[b]) for a, b in pairs)} of {len(pairs)}"


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    report(
        "PSNR over the raw image's / score",
        *ASKED[1:],
        "pairs of these and raw in order",
        "of all eight",
        "best by score",
    )
    for path in (*find_images(data / "microscopy/low"), *find_images(data / "stacks/low")):
        noisy, reference = imread(path), read(path.parents[1] / "high" / path.name).astype(float)
        results = candidates(noisy)
        psnrs = {name: psnr(result, reference) for name, result in results.items()}
        scores = {name: evaluate(result, raw=noisy)["score"] for name, result in results.items()}
        cells = [f"{psnrs[name] - psnrs['raw']:+.1f} / {scores[name]:+.1f}" for name in ASKED[1:]]
        orders = (agreement(psnrs, scores, names) for names in (ASKED, results))
        report(f"{path.parents[1].name}/{path.stem}", *cells, *orders, max(scores, key=scores.get))
