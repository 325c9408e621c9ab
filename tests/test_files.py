import errno
import struct
import sys
import zlib

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from PIL import ExifTags, Image, ImageCms, ImageOps

from napari_lowlight import LowlightError, Picture, enhance, imread, imwrite

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    ("suffix", "dtype", "shape"),
    [
        *((".png", dtype, (9, 11, *samples)) for dtype in ("u1", "u2") for samples in ((), (2,), (3,), (4,))),
        (".webp", "u1", (9, 11, 4)),
        (".bmp", "u1", (9, 11, 3)),
        (".TIF", "f4", (9, 11, 3)),
        (".tif", ">u2", (5, 9, 11)),
        (".tif", "i4", (2, 3, 9, 11)),
        (".tif", "u2", (1, 9, 11)),
        (".tif", "u2", (5, 9, 11, 4)),
        (".tif", "u2", (9, 11, 2)),
        (".ome.tif", "u2", (5, 3, 9, 11)),
        (".zarr", "f4", (5, 9, 11)),
        (".ome.zarr", "u1", (5, 9, 11, 3)),
    ],
)
def test_round_trip(suffix, dtype, shape, tmp_path, rng):
    image = (rng.random(shape) * 256 ** np.dtype(dtype).itemsize / 2).astype(dtype)
    imwrite(tmp_path / f"画像{suffix}", image, axes="YXS"[: len(shape)] if suffix == ".png" else None)
    read = imread(tmp_path / f"画像{suffix}")
    assert read.dtype.char == image.dtype.char
    assert np.array_equal(read, image)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".zarr", ".ome.zarr"])
@pytest.mark.parametrize("axes", ["TZYX", "CZYX", "ZYXC"])
def test_axes_and_pixel_size_reach_the_output(suffix, axes, tmp_path, rng):
    scale = {"Z": 2.0, "Y": 0.25, "X": 0.125}
    source = Picture(rng.integers(0, 4000, (3, 6, 7, 8), "u2"), axes, scale, dict.fromkeys(scale, "µm"))
    imwrite(tmp_path / f"out{suffix}", enhance(source))
    read = imread(tmp_path / f"out{suffix}")
    assert (read.axes, read.shape, read.scale, read.units) == (axes, source.shape, scale, source.units)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_profile_and_exif_reach_the_output(suffix, tmp_path, dark):
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "Maker", 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ExposureTime] = 0.125
    Image.fromarray(dark).save(tmp_path / "in.jpg", exif=exif, icc_profile=PROFILE)
    imwrite(tmp_path / f"out{suffix}", enhance(imread(tmp_path / "in.jpg")))
    with Image.open(tmp_path / f"out{suffix}") as written:
        tags = {**written.getexif(), **written.getexif().get_ifd(ExifTags.IFD.Exif)}
        assert (written.size, written.info["icc_profile"]) == (dark.shape[:2], PROFILE)
    assert (tags[ExifTags.Base.Make], tags[ExifTags.Base.ExposureTime]) == ("Maker", 0.125)
    assert tags.get(ExifTags.Base.Orientation, 1) == 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_photos_are_read_upright(orientation, suffix, tmp_path, lit):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(lit).save(tmp_path / f"turned{suffix}", exif=exif)
    with (tmp_path / f"turned{suffix}").open("rb") as file:
        assert np.array_equal(imread(file.name), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.png"), ("P", "a.tif")])
def test_other_colour_modes_become_rgb(mode, name, tmp_path, lit):
    Image.fromarray(lit).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert np.abs(imread(tmp_path / name).astype(int) - lit).mean() < 5


def test_a_jpeg_named_png_is_read(tmp_path, lit):
    Image.fromarray(lit).save(tmp_path / "a.png", "JPEG")
    assert imread(tmp_path / "a.png").shape == lit.shape


@pytest.mark.parametrize("options", [{"compression": "lzw"}, {"byteorder": ">"}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("lazy", [False, True])
def test_kinds_of_tiff(options, lazy, tmp_path, rng, monkeypatch):
    if lazy:
        monkeypatch.setattr("napari_lowlight.io.acquisition.LAZY_BYTES", 10)
    stack = rng.integers(0, 4096, (5, 2, 20, 30), "u2")
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "TCYX"}, **options)
    read = imread(tmp_path / "a.tif")
    assert (read.axes, isinstance(read.data, da.Array)) == ("TCYX", lazy)
    assert np.array_equal(read, stack)


def test_a_tiff_saved_page_by_page_is_a_stack(tmp_path, dark):
    for _ in range(5):
        tifffile.imwrite(tmp_path / "a.tif", dark[..., 0], append=True)
    assert imread(tmp_path / "a.tif").shape == (5, *dark.shape[:2])


def test_large_lazy_arrays_are_written_in_pieces(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("napari_lowlight.arrays.slabs._SLAB_BYTES", 500)
    stack = rng.integers(0, 4096, (5, 40, 30), "u2")
    imwrite(tmp_path / "a.tif", da.from_array(stack, (1, 7, 9)))
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), stack)


def test_ome_zarr_of_version_04_and_pyramids(tmp_path, rng):
    plane = rng.integers(0, 4096, (1, 40, 2100), "u2")
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    group.create_array("full", data=plane)
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    dataset = {"path": "full", "coordinateTransformations": [{"type": "scale", "scale": [1, 0.5, 0.5]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [dataset]}]
    imwrite(tmp_path / "out.zarr", imread(tmp_path / "in.zarr"))
    read = imread(tmp_path / "out.zarr")
    assert (read.axes, read.scale, read.units["X"]) == ("CYX", {"Y": 0.5, "X": 0.5}, "µm")
    assert [level.shape[-1] for level in read.pyramid] == [1050, 525]
    assert np.array_equal(read, plane)


def test_floats_go_to_png_in_16_bits(tmp_path, dark):
    imwrite(tmp_path / "a.png", dark / 255)
    assert np.array_equal(imread(tmp_path / "a.png"), dark.astype("u2") * 257)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.bmp", "a.tif", "stack.tif", "pages.tif"])
def test_a_truncated_file_is_named(name, tmp_path, dark):
    path = tmp_path / name
    if name == "pages.tif":
        tifffile.imwrite(path, np.stack([dark] * 6), metadata=None, compression="lzw")
    else:
        imwrite(path, np.stack([dark] * 6) if name == "stack.tif" else dark)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(LowlightError, match=f"Cannot read .*{name}"):
        imread(path)


def test_a_header_past_the_limit_is_refused(tmp_path, dark):
    imwrite(tmp_path / "a.png", dark)
    coded = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + coded[24:29]
    (tmp_path / "a.png").write_bytes(coded[:12] + header + struct.pack(">I", zlib.crc32(header)) + coded[33:])
    with pytest.raises(LowlightError, match="limit is 500,000,000"):
        imread(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", np.zeros((5, 9, 9), "u1"), "not a stack"),
        ("a.jpg", np.zeros((9, 9, 4), "u1"), "transparency"),
        ("a.png", np.full((9, 9), np.nan), "NaN"),
        ("a.xyz", np.zeros((9, 9)), "suffix"),
    ],
)
def test_a_format_that_would_lose_data_is_refused(name, image, cause, tmp_path):
    with pytest.raises(LowlightError, match=cause):
        imwrite(tmp_path / name, image)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, dark, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    imwrite(tmp_path / "a.png", dark)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(LowlightError, match="No space left"):
        imwrite(tmp_path / "a.png", dark * 2)
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
    assert np.array_equal(imread(tmp_path / "a.png"), dark)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "a.mp4").touch()
    with pytest.raises(LowlightError, match=r"pip install \"napari-lowlight\[video\]\""):
        imread(tmp_path / "a.mp4")


def test_camera_raw(shared):
    pytest.importorskip("rawpy")
    picture = imread(shared / "data/colorchart.dng")
    assert (picture.dtype, picture.axes) == (np.uint16, "YXS")
    assert len(np.unique(picture[::4, ::4])) > 1000
