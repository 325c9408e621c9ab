"""Positions, wells and sets of files: each image is enhanced once, alone, and comes back as the series that it was."""

import pickle
import re
import struct
import uuid

import dask.array as da
import ngff_zarr
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from bioio import BioImage
from conftest import cells, ome_zarr_image
from PIL import Image

from napari_lowlight import LowlightError, enhance, enhance_files, imread, imwrite, train

SHAPES = [(5, 40, 48), (7, 32, 32), (5, 40, 48)]


@pytest.fixture
def positions(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as file:
        for number, shape in enumerate(SHAPES):
            sizes = dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), 0.1 * (number + 1))
            file.write(cells(shape, seed=number), metadata={"axes": "ZYX", "Name": f"well {number}", **sizes})
    return tmp_path / "in.ome.tif"


def denoised(number):
    return enhance(cells(SHAPES[number], seed=number))


@pytest.mark.parametrize("compress", [False, True])
def test_series_keep_their_shapes_names_and_pixel_sizes(positions, compress, tmp_path):
    assert "3 series" in str(enhance_files(positions, tmp_path / "out.tif", compress=compress))
    ome_types.validate_xml(tifffile.tiffcomment(tmp_path / "out.tif"))
    written = BioImage(tmp_path / "out.tif")
    assert written.scenes == ("Image:0", "Image:1", "Image:2")
    assert [image.name for image in written.ome_metadata.images] == ["well 0", "well 1", "well 2"]
    for number in range(3):
        written.set_scene(number)
        assert pytest.approx(0.1 * (number + 1)) == written.physical_pixel_sizes.X
        assert np.array_equal(written.get_image_data("ZYX"), denoised(number))


def test_series_go_to_zarr_and_back(positions, tmp_path):
    enhance_files(positions, tmp_path / "out.zarr")
    for number in range(3):
        image = ngff_zarr.from_ngff_zarr(tmp_path / f"out.zarr/{number}").images[0]
        assert image.scale["x"] == pytest.approx(0.1 * (number + 1))
        assert np.array_equal(image.data, denoised(number))
    enhance_files(tmp_path / "out.zarr", tmp_path / "again.ome.tif", strength=0)
    with tifffile.TiffFile(tmp_path / "again.ome.tif") as file:
        assert [(series.name, series.shape) for series in file.series] == [(f"well {n}", SHAPES[n]) for n in range(3)]


def test_imread_picks_a_series_and_says_when_none_is_named(positions):
    with pytest.warns(UserWarning, match=r"3 series.*1 \(well 1\)"):
        assert imread(positions).name == "well 0"
    assert imread(positions, series=1).shape == imread(positions, series="well 1").shape == SHAPES[1]
    with pytest.raises(LowlightError, match="no series 3"):
        imread(positions, series=3)


def test_one_image_never_replaces_several_or_stands_for_them(positions, tmp_path):
    with pytest.raises(LowlightError, match="holds 3 series"):
        imwrite(positions, imread(positions, series=0))
    with pytest.raises(LowlightError, match="not 3 series"):
        enhance_files(positions, tmp_path / "out.png")


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("second", [((32, 32), 100), ((64, 64), 200), ((20, 50), 100)])
def test_plain_pages_of_other_shapes_or_pixel_sizes_are_series(second, metadata, tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for shape, dots in (((64, 64), 100), second):
            file.write(cells(shape), resolution=(dots, dots), resolutionunit="CENTIMETER", metadata=metadata)
    enhance_files(tmp_path / "in.tif", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        found = [(series.shape, series.keyframe.resolution[0]) for series in file.series]
    assert found == [((64, 64), 100), second]


@pytest.mark.parametrize("step", [2, 8])
@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_thumbnail_is_not_the_image(thumbnail_first, step, tmp_path, dark):
    pages = [(dark, 0), (dark[::step, ::step], 1)]
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for pixels, kind in pages[:: -1 if thumbnail_first else 1]:
            file.write(pixels, subfiletype=kind, metadata=None)
    assert not enhance_files(tmp_path / "in.tif", tmp_path / "out.png").series
    assert np.array_equal(imread(tmp_path / "in.tif").data, dark)


def write_set(folder, companion):
    folder.mkdir()
    ids, stack = [uuid.uuid4().urn for _ in range(4)], cells((3, 32, 32))
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">{ids[z]}</UUID></TiffData>'
        for z in range(3)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="32" SizeY="32" '
        f'SizeZ="3" SizeC="1" SizeT="1"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image>'
    )
    xml = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'
    pointer = f'<BinaryOnly MetadataFile="set.companion.ome" UUID="{ids[3]}"/>'
    if companion:
        (folder / "set.companion.ome").write_text(xml.format(ids[3], image))
    for z in range(3):
        description = xml.format(ids[z], pointer if companion else image)
        tifffile.imwrite(folder / f"z{z}.ome.tif", stack[z], description=description, metadata=None)
    return stack


@pytest.mark.parametrize("companion", [False, True])
def test_a_set_of_files_is_one_image(companion, tmp_path):
    stack = write_set(tmp_path / "in", companion)
    report = enhance_files(tmp_path / "in", tmp_path / "out")
    assert (report.complete, len(report.written)) == (True, 1)
    assert np.array_equal(tifffile.imread(report.written[0]), enhance(stack, axes="ZYX"))
    (tmp_path / "in/z2.ome.tif").touch()
    assert len(enhance_files(tmp_path / "in", tmp_path / "out").written) == 1
    with pytest.raises(LowlightError, match="overwrite the input"):
        enhance_files(tmp_path / "in/z0.ome.tif", tmp_path / "in/z1.ome.tif", overwrite=True)
    (tmp_path / "in/z1.ome.tif").unlink()
    with pytest.raises(LowlightError, match=r"z1\.ome\.tif cannot be found"):
        imread(tmp_path / "in/z0.ome.tif")


def test_a_renamed_file_keeps_its_series(positions):
    reference = '<UUID FileName="old.ome.tif">urn:uuid:1</UUID>'
    xml = re.sub(r"(<TiffData[^>]*)/>", rf"\1>{reference}</TiffData>", tifffile.tiffcomment(positions))
    tifffile.tiffcomment(positions, xml)
    assert imread(positions, series="well 1").shape == SHAPES[1]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_plate_stays_a_plate_with_its_labels(zarr_format, tmp_path):
    def tagged(attributes):
        return attributes if zarr_format == 2 else {"ome": {"version": "0.5", **attributes}}

    wells = [{"path": f"A/{column}", "rowIndex": 0, "columnIndex": at} for at, column in enumerate(("2", "10"))]
    plate = {"rows": [{"name": "A"}], "columns": [{"name": "2"}, {"name": "10"}], "wells": wells}
    root = zarr.create_group(tmp_path / "in.zarr", zarr_format=zarr_format, attributes=tagged({"plate": plate}))
    for number, well in enumerate(wells):
        group = root.create_group(well["path"], attributes=tagged({"well": {"images": [{"path": "0"}]}}))
        field = ome_zarr_image(group.create_group("0"), cells(SHAPES[number], seed=number))
        labels = field.create_group("labels", attributes=tagged({"labels": ["nuclei"]}))
        ome_zarr_image(labels.create_group("nuclei"), np.full(SHAPES[number], 7, "u1"))
    zarr.consolidate_metadata(tmp_path / "in.zarr")
    for strength in (0.5, 1):  # the second replaces the first, which is ours
        assert enhance_files(tmp_path / "in.zarr", tmp_path / "out.zarr", strength=strength).written
    written = zarr.open(tmp_path / "out.zarr", mode="r")
    assert (written.metadata.zarr_format, dict(written.attrs)) == (zarr_format, tagged({"plate": plate}))
    for number, well in enumerate(wells):
        assert written[f"{well['path']}/0/0"].dtype == np.float32
        image = ngff_zarr.from_ngff_zarr(tmp_path / f"out.zarr/{well['path']}/0").images[0]
        assert np.allclose(image.data, denoised(number), atol=0.2)
        assert (written[f"{well['path']}/0/labels/nuclei/0"][:] == 7).all()
    assert imread(tmp_path / "in.zarr", series="A/10/0").shape == imread(tmp_path / "in.zarr", series=1).shape
    written = zarr.open_group(tmp_path / "out.zarr/A/2/0/labels/nuclei", mode="r+")
    written["0"][0] = 8
    with pytest.raises(LowlightError, match="also holds"):
        enhance_files(tmp_path / "in.zarr", tmp_path / "out.zarr", overwrite=True)


def test_positions_are_found_under_plain_folders(tmp_path):
    zarr.create_group(tmp_path / "in.zarr")
    for number in range(2):
        ome_zarr_image(zarr.create_group(tmp_path / f"in.zarr/day 1/{number}"), cells(SHAPES[number], seed=number))
    assert enhance_files(tmp_path / "in.zarr", tmp_path / "out.zarr").series == {tmp_path / "out.zarr": 2}
    assert np.allclose(zarr.open_array(tmp_path / "out.zarr/day 1/1/0")[:], denoised(1), atol=0.2)


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
def test_a_slide_opens_lazily_and_keeps_its_pyramid(suffix, tmp_path, rng):
    slide = rng.integers(0, 256, (1100, 1301, 3), "u1")
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as file:
        options = {"tile": (256, 256), "compression": "zlib"}
        file.write(slide, subifds=1, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}, **options)
        file.write(slide[::4, ::4], subfiletype=1, **options)
    picture = imread(tmp_path / "in.ome.tif")
    assert isinstance(picture.data, da.Array)
    assert np.array_equal(picture[300:900, 700:], slide[300:900, 700:])
    imwrite(tmp_path / f"out{suffix}", picture.with_data(picture.data + 0))
    if suffix == ".ome.tif":
        with tifffile.TiffFile(tmp_path / f"out{suffix}") as file:
            assert file.pages[0].is_tiled
            fine, coarse = (level.asarray() for level in file.series[0].levels)
    else:
        fine, coarse = (
            np.moveaxis(i.data.compute(), 0, -1) for i in ngff_zarr.from_ngff_zarr(tmp_path / f"out{suffix}").images
        )
    assert np.array_equal(fine, slide)
    assert coarse.shape == (275, 326, 3)
    assert np.abs(coarse[:, :-1] - slide[:, :-1].reshape(275, 4, 325, 4, 3).mean((1, 3))).max() <= 0.5


def test_the_other_commands_see_every_series(positions, cli, tmp_path):
    assert cli("decompose", positions, "-o", tmp_path / "layers")[0] == 0
    with tifffile.TiffFile(tmp_path / "layers/in.ome-noise.tif") as file:
        assert [series.shape for series in file.series] == SHAPES
    enhance_files(positions, tmp_path / "clean.ome.tif")
    assert (
        "in.ome.tif, series well 2: 3"
        in cli("evaluate", positions, "-r", tmp_path / "clean.ome.tif", "--data-range", 200)[1]
    )
    with pytest.raises(LowlightError, match=r"no reference for .*series 1"):
        imwrite(tmp_path / "one.tif", denoised(0))
        train(positions, tmp_path / "one.tif", steps=1)


def write_lif(path, stacks):
    """Leica's format: a header of XML, and a block for each image. The stacks are ZCYX, with pixels of 0.25 µm."""
    elements = ""
    blocks = b""
    for number, stack in enumerate(stacks):
        axes = zip((3, 2, 1), stack.shape[:1] + stack.shape[2:], stack.strides[:1] + stack.strides[2:], strict=True)
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{n}" Origin="0" Length="{(n - 1) * 0.25e-6}" '
            f'Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for axis, n, stride in reversed(list(axes))
        )
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
            f'Max="65535" Unit="" LUTName="{lut}" IsLUTInverted="0" BytesInc="{at * stack.strides[1]}" BitInc="0"/>'
            for at, lut in enumerate(("Green", "Red"))
        )
        elements += (
            f'<Element Name="Series{number}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{stack.nbytes}" MemoryBlockID="Block{number}"/><Children/></Element>'
        )
        name = f"Block{number}".encode("utf-16-le")
        blocks += struct.pack("<IIBQBI", 0x70, 14 + len(name), 0x2A, stack.nbytes, 0x2A, len(name) // 2)
        blocks += name + stack.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="in"><Data/><Children>{elements}</Children></Element>'
    xml = f"{xml}</LMSDataContainerHeader>".encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, len(xml) + 5, 0x2A, len(xml) // 2) + xml + blocks)


def test_a_makers_format_becomes_ome_tiff(tmp_path):
    stacks = [cells((4, 2, 32, 40)), cells((5, 2, 24, 24))]
    (tmp_path / "in").mkdir()
    write_lif(tmp_path / "in/a.lif", stacks)
    assert enhance_files(tmp_path / "in", tmp_path / "out").written == [tmp_path / "out/a.ome.tif"]
    written = BioImage(tmp_path / "out/a.ome.tif")
    for number, stack in enumerate(stacks):
        written.set_scene(number)
        assert written.physical_pixel_sizes == pytest.approx((0.25,) * 3)
        assert np.allclose(written.get_image_data("ZCYX"), enhance(stack, axes="ZCYX"), atol=0.2)


def test_napari_opens_any_series_and_saves_it_with_its_metadata(positions, make_napari_viewer, tmp_path, qtbot):
    viewer = make_napari_viewer()
    viewer.open(positions, plugin="napari-lowlight")
    chooser, layers = viewer.window.dock_widgets["Series (Low Light)"], viewer.layers
    chooser.keep.value, chooser.series.value = True, [1]
    qtbot.waitUntil(lambda: not chooser.worker.busy)
    assert [layer.name for layer in layers] == ["in.ome well 0", "in.ome well 1"]
    layers[1].translate = (0, 5, 7)
    layers[1].save(str(tmp_path / "out.tif"), plugin="napari-lowlight")
    (image,) = ome_types.from_tiff(tmp_path / "out.tif", validate=True).images
    assert (image.name, image.pixels.physical_size_x, image.pixels.planes[0].position_x) == ("well 1", 0.2, 7)


def test_a_lazy_tiff_can_travel_to_a_cluster(tmp_path, lit, monkeypatch):
    monkeypatch.setattr("napari_lowlight.io.acquisition.LAZY_BYTES", 10)
    Image.fromarray(lit).convert("CMYK").save(tmp_path / "a.tif", compression="tiff_lzw")
    assert np.array_equal(pickle.loads(pickle.dumps(imread(tmp_path / "a.tif").data)), lit)
