"""Right pixels from every way of storing them, or a clear refusal."""

import logging
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import cells
from PIL import Image, ImageOps

from napari_lowlight import LowlightError, enhance_files, imread, imwrite

RAMP = np.arange(256, dtype="u2")


@pytest.fixture(params=["eager", "lazy"])
def read_tiff(request, tmp_path, monkeypatch):
    """Write a TIFF with tifffile, and read it with ours."""
    monkeypatch.setattr("napari_lowlight.io.acquisition.LAZY_BYTES", 10 if request.param == "lazy" else 10**9)

    def read(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, metadata=None, **options)
        return imread(tmp_path / "a.tif")

    return read


@pytest.mark.parametrize("step", [1, 256, 257])
def test_a_grey_palette_stays_grey(step, read_tiff, dark):
    picture = read_tiff(dark[..., 0], colormap=np.tile(RAMP * step, (3, 1)))
    assert (picture.axes, picture.channels) == ("YX", ())
    assert np.array_equal(picture, dark[..., 0])


def test_other_palettes(read_tiff, dark, rng):
    counts = dark[..., 0]
    assert np.array_equal(read_tiff(counts, colormap=np.tile(RAMP[::-1] * 257, (3, 1))), 255 - counts)
    green = read_tiff(counts, colormap=np.outer([0, 257, 0], RAMP).astype("u2"))
    assert np.array_equal(green, counts)
    assert green.channels[0].colour == (0, 255, 0)
    table = rng.integers(0, 256, (3, 256), "u2")
    assert np.array_equal(read_tiff(counts, colormap=table * 257), table.T[counts])


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("i2", -1), ("f4", 1)])
def test_white_is_zero(dtype, white, read_tiff):
    values = (cells((16, 16)) / (200 if dtype == "f4" else 1)).astype(dtype)
    assert np.allclose(read_tiff((white - values).astype(dtype), photometric="miniswhite"), values)


@pytest.mark.parametrize(("photometric", "corner"), [("miniswhite", 0), ("minisblack", 255)])
def test_one_bit(photometric, corner, read_tiff):
    picture = np.asarray(read_tiff(np.tri(16, dtype=bool), photometric=photometric))
    assert (picture[-1, 0], picture[0, -1]) == (corner, 255 - corner)


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("count", [2, 5])
def test_samples_that_are_no_colours_are_channels(count, planar, read_tiff):
    stack = cells((count, 24, 32))
    stored = stack if planar == "separate" else np.moveaxis(stack, 0, -1)
    picture = read_tiff(stored, photometric="minisblack", planarconfig=planar)
    assert picture.axes == ("CYX" if planar == "separate" else "YXC")
    assert np.array_equal(picture, stored)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_channels_last_stay_one_page(count, compress, tmp_path):
    image = np.moveaxis(cells((count, 24, 32)), 0, -1)
    imwrite(tmp_path / "a.tif", image, axes="YXC", compress=compress)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert [page.shape for page in file.pages] == [image.shape]
    assert imread(tmp_path / "a.tif").axes == "YXC"
    assert np.array_equal(imread(tmp_path / "a.tif"), image)


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(("dtype", "alpha"), [("u1", False), ("u2", False), ("u1", True)])
def test_cmyk(dtype, alpha, planar, read_tiff, lit):
    step = np.iinfo(dtype).max // 255
    inks = np.dstack([Image.fromarray(lit).convert("CMYK"), *[lit[..., 0]] * alpha]).astype(dtype) * step
    options = {"photometric": "separated", "planarconfig": planar, "extrasamples": ["unassalpha"] * alpha}
    picture = read_tiff(np.moveaxis(inks, -1, 0) if planar == "separate" else inks, **options)
    assert np.array_equal(picture, np.dstack([lit, *[lit[..., 0]] * alpha]).astype(dtype) * step)


def test_premultiplied_alpha(read_tiff, lit):
    stored = np.dstack([lit // 2, np.full(lit.shape[:2], 128, "u1")])
    picture = np.asarray(read_tiff(stored, extrasamples=["assocalpha"]))
    assert np.abs(picture[..., :3].astype(int) - lit).max() <= 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["YCbCr", "LAB"])
def test_ycbcr_and_lab(mode, orientation, tmp_path, lit):
    Image.fromarray(lit).convert(mode).save(tmp_path / "a.tif", tiffinfo={274: orientation})
    shown = Image.fromarray(lit)
    shown.getexif()[274] = orientation
    assert np.abs(imread(tmp_path / "a.tif").astype(int) - ImageOps.exif_transpose(shown)).mean() < 2


def test_subsampled_ycbcr(tmp_path, lit):
    y, cb, cr = np.moveaxis(np.asarray(Image.fromarray(lit).convert("YCbCr")), -1, 0)
    packed = np.dstack([y[:, ::2], y[:, 1::2], cb[:, ::2], cr[:, ::2]]).tobytes()
    tifffile.imwrite(tmp_path / "a.tif", lit, photometric="ycbcr", subsampling=(1, 1), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        page = file.pages[0]
        page.tags["YCbCrSubSampling"].overwrite((2, 1))
        page.tags["StripByteCounts"].overwrite((len(packed),))
        file.filehandle.seek(page.dataoffsets[0])
        file.filehandle.write(packed)
    assert np.abs(imread(tmp_path / "a.tif").astype(int) - lit).mean() < 4


def test_an_unknown_colour_space_is_named(read_tiff):
    with pytest.raises(LowlightError, match="colour space is CFA"):
        read_tiff(cells((16, 16)), photometric="cfa")


def test_transparency_of_a_4_bit_png(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 4, 0, 0, 0, 0)  # two greys, 15 and 3; 15 is transparent
    chunks = header, b"tRNS\0\x0f", b"IDAT" + zlib.compress(b"\0\xf3"), b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    assert imread(tmp_path / "a.png")[0].tolist() == [[255, 0], [51, 255]]


@pytest.mark.parametrize(
    "exif", [b"written by a script", b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0MM\0*\0\0\0\x08\0\x09"]
)
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
def test_broken_exif_does_not_block_the_pixels(suffix, exif, tmp_path, dark, recwarn):
    Image.fromarray(dark).save(tmp_path / f"a{suffix}", exif=exif)
    assert enhance_files(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}").complete


def test_a_10_bit_avif_keeps_its_depth(tmp_path, rng):
    pixels = rng.integers(0, 1024, (32, 32, 3), "u2")
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(pixels, level=100, bitspersample=10))
    assert np.abs(imread(tmp_path / "a.avif") / 65535 * 1023 - pixels).max() < 0.1


@pytest.mark.parametrize("share", [0.3, 0.6, 0.97])
@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_truncation_is_found_with_logging_off(compression, options, share, tmp_path):
    stack, path = cells((6, 64, 64)), tmp_path / "a.tif"
    tifffile.imwrite(path, stack, compression=compression, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    logging.disable()
    try:
        with pytest.raises(LowlightError, match="truncated or damaged"):
            imread(path)
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize(
    ("name", "module", "command"),
    [
        ("a.heic", "pi_heif", r"napari-lowlight\[heic\]"),
        ("a.nd2", "", r"napari-lowlight\[microscopy\]"),
        ("a.czi", "", "pip install bioio bioio-czi"),
    ],
)
def test_a_missing_reader_is_named_in_a_batch(name, module, command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("napari_lowlight.io.vendor._installed_suffixes", tuple)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(bytes(64))
    with pytest.raises(LowlightError, match=command) as refusal:
        imread(tmp_path / "in" / name)
    assert enhance_files(tmp_path / "in", tmp_path / "out").failed == {tmp_path / "in" / name: str(refusal.value)}
