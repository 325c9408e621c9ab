"""Peak memory of the whole process, each job in a process of its own. Linux only."""

import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from common import report

from napari_lowlight import imwrite
from napari_lowlight.samples import darken, dim_cells, shipped

PEAK = "print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"


def measure(name, code):
    printed = subprocess.check_output([sys.executable, "-c", f"import napari_lowlight as n, numpy; {code}; {PEAK}"])
    report(name, f"{int(printed.split()[-1]) / 2**20:.2f} GiB")


def file_job(name, source, image):
    if image is not None:
        imwrite(source, image)
    measure(name, f"n.enhance_files({str(source)!r}, {str(source.with_stem(source.stem + '-out'))!r})")


if __name__ == "__main__":
    photo, plane = darken(shipped("coffee.png")), dim_cells(1)[0][0]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        measure("64 x 64 (torch and the model)", "n.enhance(numpy.random.rand(64, 64, 3))")
        np.save(scratch / "large.npy", np.tile(photo, (10, 10, 1)))
        measure("24 MP photo", f"n.enhance(numpy.load({str(scratch / 'large.npy')!r}))")
        for count in (20, 200):
            file_job(
                f"zarr stack, {count} planes",
                scratch / f"{count}.zarr",
                da.stack([da.from_array(plane)] * count),
            )
            file_job(
                f"video, {count} frames",
                scratch / f"{count}.mp4",
                np.broadcast_to(photo, (count, *photo.shape)),
            )
            for number in range(count):
                imwrite(scratch / f"{count}/{number}.png", photo)
            file_job(f"folder, {count} files", scratch / str(count), None)
        enormous = da.tile(da.from_array(np.tile(plane[:500, :500], (4, 4))), (10, 10))
        file_job("20,000 x 20,000, zarr to zarr", scratch / "enormous.zarr", enormous)
