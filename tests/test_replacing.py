"""What a writer may replace, and what it never may."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

from napari_lowlight import LowlightError, enhance_files, imread, imwrite


@pytest.fixture
def photo(dark):
    return dark[:48, :64]


@pytest.fixture
def stack(rng):
    return rng.poisson(100, (5, 32, 32)).astype("u2")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("in/exp.zarr/raw", "in/exp.zarr"),
        ("in/exp.zarr/raw", "link/exp.zarr"),
        ("shortcut", "in/exp.zarr"),
        ("in/a.zarr", "in/a.zarr/result.tif"),
        ("in/a.zarr", "in/a.zarr/results"),
        ("in", "in/a.zarr/results"),
        ("in/b.png", "hard.png"),
    ],
)
def test_nothing_that_holds_an_input_or_lies_in_one_is_written(source, output, overwrite, tmp_path, stack, photo):
    zarr.open_group(tmp_path / "in/exp.zarr", mode="w")["raw"] = stack
    imwrite(tmp_path / "in/a.zarr", stack)
    imwrite(tmp_path / "in/b.png", photo)
    (tmp_path / "link").symlink_to(tmp_path / "in")
    (tmp_path / "shortcut").symlink_to(tmp_path / "in/exp.zarr/raw")
    (tmp_path / "hard.png").hardlink_to(tmp_path / "in/b.png")
    before = snapshot(tmp_path)
    with pytest.raises(LowlightError, match="would overwrite the input"):
        enhance_files(tmp_path / source, tmp_path / output, overwrite=overwrite)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("output", "victim"), [("..", "a.png"), ("day2", "day2/a.png")])
def test_one_files_result_never_lands_on_another_input(output, victim, tmp_path, photo, lit):
    for name in ("a.png", "in/a.png", "day2/a.png"):
        imwrite(tmp_path / "in" / name, lit if name == victim else photo)
    report = enhance_files(tmp_path / "in", tmp_path / "in" / output, overwrite=True)
    assert "would overwrite the input" in str(report)
    assert np.array_equal(imread(tmp_path / "in" / victim), lit)


@pytest.mark.parametrize("output", ["out", "out/a.png"])
def test_one_file_replaces_only_its_own_result(output, tmp_path, photo, lit):
    imwrite(tmp_path / "a.png", photo)
    imwrite(tmp_path / "out/a.png", lit)
    with pytest.raises(LowlightError, match="no earlier run made"):
        enhance_files(tmp_path / "a.png", tmp_path / output)
    assert np.array_equal(imread(tmp_path / "out/a.png"), lit)
    enhance_files(tmp_path / "a.png", tmp_path / output, overwrite=True)
    assert enhance_files(tmp_path / "a.png", tmp_path / output).done
    assert enhance_files(tmp_path / "a.png", tmp_path / output, strength=0).written
    assert np.array_equal(imread(tmp_path / "out/a.png"), photo)


def edit_unseen(path):
    """Change the last byte, and leave the size and the date."""
    status, contents = path.stat(), path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_retouched_result_is_kept(tmp_path, photo, stack):
    imwrite(tmp_path / "in/a.tif", photo)
    imwrite(tmp_path / "in/b.zarr", stack)
    enhance_files(tmp_path / "in", tmp_path / "out")
    edit_unseen(tmp_path / "out/a.tif")
    zarr.open(tmp_path / "out/b.zarr", mode="r+")[0, 0, 0] = 0
    before = snapshot(tmp_path)
    report = enhance_files(tmp_path / "in", tmp_path / "out", strength=0.5)
    assert (len(report.kept), report.complete, snapshot(tmp_path)) == (2, False, before)


def test_a_second_source_with_the_same_names_replaces_nothing(tmp_path, photo):
    for name, image in (("A", photo), ("B", photo[::-1])):
        imwrite(tmp_path / name / "1.tif", image)
        os.utime(tmp_path / name / "1.tif", (1.6e9, 1.6e9))
    enhance_files(tmp_path / "A", tmp_path / "out")
    report = enhance_files(tmp_path / "B", tmp_path / "out")
    assert report.kept == [tmp_path / "out/1.tif"]
    assert f"was made from {tmp_path / 'A/1.tif'}" in str(report)


def test_a_file_that_is_saved_during_the_run_is_kept(tmp_path, photo, lit):
    imwrite(tmp_path / "in/a.png", photo)
    report = enhance_files(tmp_path / "in", tmp_path / "out", progress=lambda _: imwrite(tmp_path / "out/a.png", lit))
    assert report.kept == [tmp_path / "out/a.png"]
    assert np.array_equal(imread(tmp_path / "out/a.png"), lit)


def test_a_project_that_moves_keeps_its_record(tmp_path, photo):
    imwrite(tmp_path / "old/in/a.png", photo)
    enhance_files(tmp_path / "old/in", tmp_path / "old/out")
    (tmp_path / "old").rename(tmp_path / "new")
    assert enhance_files(tmp_path / "new/in", tmp_path / "new/out").done
    shutil.copytree(tmp_path / "new", tmp_path / "copy", copy_function=shutil.copy)
    assert enhance_files(tmp_path / "copy/in", tmp_path / "copy/out", strength=0.5).written


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no date that an edit cannot set back")
def test_done_means_the_same_contents(tmp_path, photo, stack):
    imwrite(tmp_path / "in/a.tif", photo)
    imwrite(tmp_path / "in/b.zarr", stack)
    enhance_files(tmp_path / "in", tmp_path / "out")
    assert len(enhance_files(tmp_path / "in", tmp_path / "out").done) == 2
    edit_unseen(tmp_path / "in/a.tif")
    zarr.open(tmp_path / "in/b.zarr", mode="r+")[:] = stack + 800
    assert len(enhance_files(tmp_path / "in", tmp_path / "out").written) == 2
    assert np.mean(imread(tmp_path / "out/b.zarr")) > 800


def test_a_source_that_changes_during_the_run_is_not_done(tmp_path, photo):
    source = tmp_path / "in/a.png"
    imwrite(source, photo)
    report = enhance_files(source.parent, tmp_path / "out", progress=lambda _: imwrite(source, photo[::-1]))
    assert ("changed during the run" in str(report), report.complete) == (True, False)
    assert enhance_files(source.parent, tmp_path / "out").written


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (["decompose", "a.png", "-o", "out"], "out/a-noise.tif"),
        (["evaluate", "a.png", "-r", "b.png", "-o", "scores.csv"], "scores.csv"),
        (["evaluate", "a.png", "-r", "b.png", "--sheet", "sheet.png"], "sheet.png"),
    ],
)
def test_every_command_follows_the_rule(command, target, cli, tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    imwrite("a.png", photo)
    imwrite("b.png", photo * 4)
    assert (cli(*command)[0], cli(*command)[0]) == (0, 0)
    Path(target).write_text("mine")
    assert (cli(*command)[0], Path(target).read_text()) == (1, "mine")
    assert cli(*command, "--overwrite")[0] == 0


@pytest.mark.parametrize("name", ["a.zarr", "a.ome.zarr"])
@pytest.mark.parametrize("other", ["labels/cells/zarr.json", "notes.txt"])
def test_imwrite_replaces_a_store_only_if_it_holds_nothing_else(name, other, tmp_path, stack):
    path = tmp_path / name
    imwrite(path, stack)
    imwrite(path, stack + 1)
    (path / other).parent.mkdir(parents=True, exist_ok=True)
    (path / other).write_text("{}")
    with pytest.raises(LowlightError, match=f"also holds {other.split('/')[0]}"):
        imwrite(path, stack)
    assert np.array_equal(imread(path), stack + 1)
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("version", [2, 3])
def test_imwrite_never_replaces_a_group_of_arrays(version, tmp_path, stack):
    zarr.open_group(tmp_path / "exp.zarr", mode="w", zarr_format=version)["raw"] = stack
    with pytest.raises(LowlightError, match="also holds raw"):
        imwrite(tmp_path / "exp.zarr", stack)


@pytest.mark.parametrize("failure", [PermissionError, KeyboardInterrupt])
def test_a_failed_replacement_leaves_the_old_store_whole(failure, tmp_path, stack, monkeypatch):
    imwrite(tmp_path / "a.zarr", stack)
    replace = Path.replace

    def fails_at_the_end(draft, target):
        if target == tmp_path / "a.zarr":
            raise failure
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fails_at_the_end)
    with pytest.raises((LowlightError, KeyboardInterrupt)):
        imwrite(tmp_path / "a.zarr", stack + 1)
    assert np.array_equal(zarr.open(tmp_path / "a.zarr", mode="r"), stack)
    assert [entry.name for entry in tmp_path.iterdir()] == ["a.zarr"]
