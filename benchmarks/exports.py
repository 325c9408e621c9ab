"""How far ONNX Runtime's result lies from that of enhance(), on real images. Run it where bfloat16 is not native."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from common import parser, read, report

from napari_lowlight import enhance, export
from napari_lowlight.io.folders import find_images


def session_of(model):
    with tempfile.TemporaryDirectory() as folder:
        return onnxruntime.InferenceSession(export(model, Path(folder, "model.onnx")).read_bytes())


def measurements(data):
    session, shares = session_of("fluorescence"), []
    for path in (*find_images(data / "microscopy/low"), *find_images(data / "stacks/low")):
        stack = np.array(read(path), "f4", ndmin=3)
        own = np.arange(len(stack))[:, None]
        around = own + np.arange(-3, 4)
        (result,) = session.run(None, {"planes": stack[np.where((around < 0) | (around >= len(stack)), own, around)]})
        expected = enhance(stack, "fluorescence", axes="ZYX")
        shares.append(np.abs(result[:, 0] - expected).max() / (stack - expected).std())
    report("fluorescence", len(shares), f"{max(shares):.1g} of the removed noise")


def photos(model, paths):
    session, largest = session_of(model), 0
    for path in paths:
        photo = read(path)[..., :3] / np.float32(255)
        for exposure in (0.4, 0):
            (result,) = session.run(None, {"image": photo.transpose(2, 0, 1)[None], "exposure": np.float32([exposure])})
            expected = enhance(photo, model, exposure=exposure or "auto")
            largest = max(largest, 255 * np.abs(result[0].transpose(1, 2, 0) - expected).max())
    report(model, len(paths), f"{largest:.2g} levels of 255")


if __name__ == "__main__":
    folder = parser(__doc__).parse_args().data
    report("model", "images", "largest difference")
    measurements(folder)
    dark = [*find_images(folder / "lol/eval15/low"), *find_images(folder / "brackets/low")]
    photos("photo", dark)
    for name in ("udcl", "rfr-cl", "rfr-sd"):
        photos(name, dark[::6])
