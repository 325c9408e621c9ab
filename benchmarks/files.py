"""What reading and writing cost beside denoising, and how enormous files start and how much memory they take."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
import zarr
from common import report, seconds

from napari_lowlight import Picture, enhance, imread, imwrite
from napari_lowlight.arrays.boxes import ceil_div
from napari_lowlight.samples import dim_cells

# In a process of its own, through the command line's settings. It stops after `limit` seconds.
JOB = """
import json, sys, time
started, first, share = time.perf_counter(), None, 0
import napari_lowlight, napari_lowlight.process
napari_lowlight.process.tune_process()
def listen(event):
    global first, share
    share, now = event.done / event.total, time.perf_counter() - started
    first = first or (now if share else None)
    if now > float(sys.argv[3]):
        raise TimeoutError
try:
    napari_lowlight.enhance_files(sys.argv[1], sys.argv[2], progress=listen)
    share = 1
except TimeoutError:
    pass
peak = [int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line][0] / 2**20
print(json.dumps([first, time.perf_counter() - started, share, peak]))
"""


def noisy(*shape):
    plane = dim_cells(1)[0][0]
    plane = np.tile(plane, [n // side + 1 for n, side in zip(shape[-2:], plane.shape, strict=True)])
    noise = np.random.default_rng(0).integers(0, 8, shape, np.uint16)
    return plane[: shape[-2], : shape[-1]] + noise


def read_and_write(source, target, result, **options):
    picture = imread(source)
    np.asarray(picture)
    imwrite(target, result, **options)


def share_of_denoising(scratch):
    for shape in ((32, 1024, 1024), (1000, 128, 128)):
        picture = Picture(noisy(*shape), "ZYX", dict.fromkeys("ZYX", 0.2), dict.fromkeys("ZYX", "µm"))
        results = []
        denoising = seconds(lambda picture=picture, results=results: results.append(enhance(picture)))
        for suffix, options in ((".tif", {}), (".ome.tif", {}), (".ome.tif", {"compress": True}), (".ome.zarr", {})):
            imwrite(scratch / f"in{suffix}", picture, **options)
            work = partial(read_and_write, scratch / f"in{suffix}", scratch / f"out{suffix}", results[0], **options)
            report(shape, suffix, *options, f"{seconds(work, 3) / denoising:.3f} of denoising ({denoising:.1f} s)")


def positions(path, count=120, shape=(2, 30, 2048, 2048)):
    """60 GB in 115,200 chunks, which are links to a few."""
    zarr.create_group(path)
    first = zarr.create_group(path / "0")
    array = first.create_array("0", shape=shape, dtype="u2", chunks=(1, 1, 512, 512), dimension_names=list("czyx"))
    for channel, plane in np.ndindex(shape[:2]):
        array[channel, plane] = np.roll(noisy(*shape[2:]), plane, 0)
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space"} for name in "zyx")]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 4}]}]
    first.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    for number in range(1, count):
        shutil.copytree(path / "0", path / str(number), copy_function=os.link)
    return path


def slide(path, side=24_000, samples=()):
    tile = noisy(*samples, 512, 512)
    tile = np.moveaxis(tile // 4, 0, -1).astype("u1") if samples else tile
    tiles = (tile for _ in range(ceil_div(side, 512) ** 2))
    shape = (side, side, *samples)
    tifffile.imwrite(path, tiles, shape=shape, dtype=tile.dtype, tile=(512, 512), compression="zlib", bigtiff=True)
    return path


def enormous(name, source, limit):
    command = [sys.executable, "-c", JOB, source, source.with_stem(f"{source.stem}-out"), str(limit)]
    first, took, share, peak = json.loads(subprocess.check_output(command))
    report(name, f"first progress after {first:.1f} s", f"{share:.1%} in {took:.0f} s", f"{peak:.2f} GiB")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("jobs", nargs="*", default=["share", "positions", "slide", "colour-slide"])
    options.add_argument("--seconds", type=float, default=900, help="after which an enormous job is stopped")
    chosen = options.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if "share" in chosen.jobs:
            share_of_denoising(scratch)
        if "positions" in chosen.jobs:
            enormous("60 GB OME-Zarr, 120 positions", positions(scratch / "positions.zarr"), chosen.seconds)
        if "slide" in chosen.jobs:
            enormous("24,000 x 24,000 tiled TIFF, 16 bits", slide(scratch / "grey.tif"), chosen.seconds)
        if "colour-slide" in chosen.jobs:
            enormous("24,000 x 24,000 tiled TIFF, RGB", slide(scratch / "rgb.tif", samples=(3,)), chosen.seconds)
