"""What a file says about its pixels reaches the result, as other programs read it."""

import json

import ngff_zarr
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from bioio import BioImage
from conftest import cells, ome_zarr_image
from PIL import ExifTags, Image

from napari_lowlight import Channel, Picture, enhance, enhance_files, imread, imwrite, load_model

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">five stars</x:xmpmeta>'
TIMES = [0.0, 0.1, 2.5, 2.6, 7.0, 7.1]


@pytest.fixture
def time_lapse(tmp_path):
    metadata = {
        "axes": "TCYX",
        **{"PhysicalSizeX": 65, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 70, "PhysicalSizeYUnit": "nm"},
        **{"TimeIncrement": 2.5, "TimeIncrementUnit": "min", "Description": "5 µM <drug>"},
        "Channel": {"Name": ["DAPI", "α-tubulin"], "Color": [65535, 16711935], "EmissionWavelength": [461, 510]},  # noqa: RUF001
        "Plane": {"DeltaT": TIMES, "PositionX": [1.3] * 6, "PositionXUnit": ["µm"] * 6},
    }
    tifffile.imwrite(tmp_path / "in.ome.tif", cells((3, 2, 32, 32)), metadata=metadata)
    return tmp_path / "in.ome.tif"


@pytest.mark.parametrize("through", [None, "between.ome.zarr"])
def test_ome_metadata_is_kept(through, time_lapse, tmp_path):
    source = enhance_files(time_lapse, tmp_path / through).written[0] if through else time_lapse
    enhance_files(source, tmp_path / "out.tif")
    (before,), (after,) = (
        ome_types.from_tiff(path, validate=True).images for path in (time_lapse, tmp_path / "out.tif")
    )
    assert after.description == before.description
    for name in (
        "channels",
        "planes",
        "physical_size_x_quantity",
        "physical_size_y_quantity",
        "time_increment_quantity",
    ):
        assert getattr(after.pixels, name) == getattr(before.pixels, name)
    assert BioImage(tmp_path / "out.tif").dtype == np.float32
    assert "&#" not in tifffile.tiffcomment(tmp_path / "out.tif")  # Bio-Formats would take it for a plain TIFF


def test_ome_metadata_reaches_ome_zarr(time_lapse, tmp_path):
    enhance_files(time_lapse, tmp_path / "out.zarr")
    written = ngff_zarr.from_ngff_zarr(tmp_path / "out.zarr")
    image = written.images[0]
    assert (image.scale, image.axes_units["t"], image.axes_units["x"]) == (
        {"t": 2.5, "c": 1, "y": 70, "x": 65},
        "minute",
        "nanometer",
    )
    assert image.translation["x"] == pytest.approx(1300)
    channels = [(channel.label, channel.color) for channel in written.metadata.omero.channels]
    assert channels == [("DAPI", "0000FF"), ("α-tubulin", "00FF00")]  # noqa: RUF001


@pytest.mark.parametrize("mistake", ['PhysicalSizeZ="0"', 'PhysicalSizeXUnit="um"', 'Unheard="1"><Unheard/'])
def test_invalid_ome_xml_keeps_its_calibration(mistake, tmp_path, recwarn):
    tifffile.imwrite(tmp_path / "a.ome.tif", cells((5, 16, 16)), metadata={"axes": "ZYX", "PhysicalSizeX": 0.3})
    xml = tifffile.tiffcomment(tmp_path / "a.ome.tif").replace("><Channel", f" {mistake}><Channel")
    tifffile.tiffcomment(tmp_path / "a.ome.tif", xml)
    picture = imread(tmp_path / "a.ome.tif")
    assert (picture.axes, picture.scale, picture.units) == ("ZYX", {"X": 0.3}, {"X": "µm"})


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_keeps_its_version_placement_and_labels(zarr_format, tmp_path):
    shift = {"type": "translation", "translation": [10.0, 200.0, 300.0]}
    omero = {
        "channels": [{"label": "GFP", "color": "00FF00", "window": {"min": 0, "max": 4095, "start": 90, "end": 140}}]
    }
    group = ome_zarr_image(
        zarr.create_group(tmp_path / "in.zarr", zarr_format=zarr_format), cells((5, 32, 32)), shift, omero=omero
    )
    group.attrs["lab"] = "notes"
    ome_zarr_image(group.create_group("labels/cells"), np.ones((5, 32, 32), "u1"), shift)
    imwrite(tmp_path / "out.zarr", enhance(imread(tmp_path / "in.zarr")))
    written = zarr.open(tmp_path / "out.zarr", mode="r")
    before, after = (dict(each.attrs.get("ome", each.attrs)) for each in (group, written))
    assert (written.metadata.zarr_format, written.attrs["lab"]) == (zarr_format, "notes")
    assert after["multiscales"] == before["multiscales"]
    assert omero["channels"][0].items() <= after["omero"]["channels"][0].items()
    assert written["labels/cells/0"][:].all()
    assert ngff_zarr.from_ngff_zarr(tmp_path / "out.zarr").images[0].translation == {"z": 10, "y": 200, "x": 300}
    enhance_files(tmp_path / "in.zarr", tmp_path / "out.tif")
    pixels = ome_types.from_tiff(tmp_path / "out.tif", validate=True).images[0].pixels
    assert (pixels.planes[0].position_x, pixels.channels[0].name) == (300, "GFP")


def test_the_types_of_axes_count_for_more_than_their_names(tmp_path):
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    group.create_array("0", data=cells((5, 6, 16, 16)))
    axes = [
        {"name": name, "type": kind}
        for name, kind in (("when", "time"), ("z", "angle"), ("v", "space"), ("u", "space"))
    ]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 4}]}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    assert imread(tmp_path / "in.zarr").axes == "TPYX"
    enhance_files(tmp_path / "in.zarr", tmp_path / "out.zarr")
    assert zarr.open(tmp_path / "out.zarr").attrs["multiscales"][0]["axes"] == axes


def test_imagej_metadata_is_kept(tmp_path, rng):
    luts = [rng.integers(0, 256, (3, 256), "u1"), np.outer([1, 0, 1], np.arange(256)).astype("u1")]
    kept = {
        "Ranges": (100.0, 130.0, 95.0, 150.0),
        "Labels": list("abcdef"),
        "mode": "color",
        "unit": "nm",
        "spacing": 250,
    }
    kept |= {"xorigin": 4.0, "zunit": "um"}
    metadata = {"axes": "ZCYX", "LUTs": luts, "Info": "fixed cells", **kept}
    tifffile.imwrite(
        tmp_path / "in.tif", cells((3, 2, 32, 32)), imagej=True, resolution=(0.02, 0.02), metadata=metadata
    )
    enhance_files(tmp_path / "in.tif", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        written = file.imagej_metadata
        assert file.pages[0].resolution == (0.02, 0.02)
    assert {key: written[key] for key in kept} == kept
    assert np.array_equal(written["LUTs"], luts)
    assert written["Info"].startswith("fixed cells\n{")


@pytest.mark.parametrize("keep_dtype", [False, True])
def test_imagejs_signed_16_bits_keep_their_values_and_display_range(keep_dtype, tmp_path):
    signed = cells((5, 32, 32)).astype("i2") - 110
    metadata = {"axes": "ZYX", "cf": 0, "c0": -32768.0, "c1": 1.0, "min": 32758, "max": 32788}
    tifffile.imwrite(tmp_path / "in.tif", (signed.astype(int) + 32768).astype("u2"), imagej=True, metadata=metadata)
    picture = imread(tmp_path / "in.tif")
    assert (picture.dtype, picture.channels[0].limits) == (np.int16, (-10, 20))
    assert np.array_equal(picture, signed)
    enhance_files(tmp_path / "in.tif", tmp_path / "out.tif", keep_dtype=keep_dtype)
    assert tifffile.imread(tmp_path / "out.tif").mean() == pytest.approx(signed.mean(), abs=0.05)
    assert imread(tmp_path / "out.tif").channels[0].limits == (-10, 20)


def test_imagejs_calibration_functions_are_applied_or_named(tmp_path):
    counts = cells((32, 32))
    for function in (1, 5):  # a parabola, and a power
        metadata = {"cf": function, "c0": 2.0, "c1": 0.5, "c2": 0.25}
        tifffile.imwrite(tmp_path / f"{function}.tif", counts, imagej=True, metadata=metadata)
    assert np.allclose(imread(tmp_path / "1.tif"), 2 + counts / 2 + (counts / 2) ** 2)
    assert "calibration function" in str(enhance_files(tmp_path / "5.tif", tmp_path / "out.tif"))


@pytest.mark.parametrize(("unit", "size"), [("um", 160), ("nm", 0.16), ("pixel", None)])
def test_metamorphs_calibration_is_in_the_unit_that_it_names(unit, size, tmp_path):
    values = {"state": ("bool", "on"), "x": ("float", 160), "y": ("float", 160), "units": ("string", unit)}
    entries = (f'<prop id="spatial-calibration-{key}" type="{kind}" value="{v}"/>' for key, (kind, v) in values.items())
    xml = f"<MetaData><PlaneInfo>{''.join(entries)}</PlaneInfo></MetaData>"
    tifffile.imwrite(tmp_path / "a.tif", cells((16, 16)), description=xml, software="MetaSeries", metadata=None)
    assert imread(tmp_path / "a.tif").scale.get("X") == pytest.approx(size)


@pytest.mark.parametrize("seed", range(40))
def test_any_axes_open_calibrated(seed, tmp_path):
    rng = np.random.default_rng(seed)
    axes = "".join(rng.permutation([*rng.choice(list("TZCP"), rng.integers(4), replace=False), "Y", "X"]))
    axes += "S" * (seed % 4 == 0)
    shape = [3 if axis == "S" else int(rng.choice([1, 5, 6, 7, 8] if axis in "YX" else [1, 2, 3])) for axis in axes]
    scale = {axis: size for axis, size in {"X": 0.25, "Y": 0.5, "Z": 2.0, "T": 3.0}.items() if axis in axes}
    units = {axis: "ms" if axis == "T" else "µm" for axis in scale}
    picture = Picture(rng.integers(0, 200, shape).astype(rng.choice(["u1", "i2", "f4"])), axes, scale, units)
    imwrite(tmp_path / "a.tif", picture, compress=seed % 2)
    read = imread(tmp_path / "a.tif")
    assert (read.axes, read.scale, read.units) == (axes, scale, units)
    assert np.array_equal(read, picture)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.is_imagej or file.is_ome
        # bioio reads no single rows, and no channels of colour, even from other writers
        if file.is_imagej or 1 in (shape[axes.index("Y")], shape[axes.index("X")]) or {"C", "S"} <= set(axes):
            return
    written = BioImage(tmp_path / "a.tif")
    written.set_scene(len(written.scenes) - 1)
    assert written.physical_pixel_sizes == (scale.get("Z"), 0.5, 0.25)
    assert np.array_equal(
        written.get_image_data(axes.replace("P", "")),
        picture.data.take(-1, axes.index("P")) if "P" in axes else picture,
    )


def test_channels_that_no_longer_fit_are_not_written(tmp_path):
    picture = Picture(cells((2, 16, 16)), "CYX", channels=(Channel("DAPI"), Channel("GFP")), ome=True)
    imwrite(tmp_path / "a.tif", picture.with_data(picture[1:]))
    assert "DAPI" not in tifffile.tiffcomment(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".tif"])
def test_photos_keep_their_xmp_and_record_how_they_were_made(suffix, tmp_path, dark):
    Image.fromarray(dark).save(tmp_path / "in.jpg", xmp=XMP)
    enhance_files(tmp_path / "in.jpg", tmp_path / f"out{suffix}", strength=0.5)
    with Image.open(tmp_path / f"out{suffix}") as written:
        assert written.info["xmp"] == XMP
        record = json.loads(written.getexif()[ExifTags.Base.ImageHistory])
    assert (record["model"], record["sha256"]) == ("photo", load_model("photo").digest)
    assert record["settings"]["strength"] == 0.5


def test_an_orientation_in_xmp_is_applied_once(tmp_path, dark):
    Image.fromarray(dark).save(tmp_path / "in.jpg", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    enhance_files(tmp_path / "in.jpg", tmp_path / "out.jpg")
    assert imread(tmp_path / "out.jpg").shape[:2] == dark.shape[1::-1]


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".zarr", ".ome.zarr"])
def test_stacks_record_every_run(suffix, tmp_path):
    imwrite(tmp_path / f"a{suffix}", cells((5, 32, 32)))
    enhance_files(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}")
    enhance_files(tmp_path / f"b{suffix}", tmp_path / f"c{suffix}", neighbours=None)
    records = map(json.loads, imread(tmp_path / f"c{suffix}").history.splitlines())
    assert [(each["model"], each["settings"]["neighbours"]) for each in records] == [
        ("fluorescence", "Z"),
        ("fluorescence", None),
    ]


@pytest.mark.parametrize("lazy", [False, True])
def test_results_can_keep_the_dtype_and_be_compressed(lazy, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_lowlight.io.acquisition.LAZY_BYTES", 10 if lazy else 10**9)
    stack = cells((5, 128, 128))
    imwrite(tmp_path / "in.tif", stack)
    assert cli("enhance", tmp_path / "in.tif", "-o", tmp_path / "out.tif")[0] == 0
    floats = tifffile.imread(tmp_path / "out.tif")
    assert (
        "1 written" in cli("enhance", tmp_path / "in.tif", "-o", tmp_path / "out.tif", "--keep-dtype", "--compress")[1]
    )
    written = tifffile.imread(tmp_path / "out.tif")
    assert written.dtype == stack.dtype
    assert np.array_equal(written, floats.round())
    assert (tmp_path / "out.tif").stat().st_size < stack.nbytes / 3
