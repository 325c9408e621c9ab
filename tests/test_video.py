from fractions import Fraction

import numpy as np
import pytest

from napari_lowlight import LowlightError, enhance, enhance_files, imread, imwrite

av = pytest.importorskip("av")
RATE = Fraction(30000, 1001)


@pytest.fixture
def clip(tmp_path, dark):
    """Thirty moving frames with a tone."""
    with av.open(tmp_path / "clip.mp4", "w", options={"movflags": "faststart"}) as file:
        video, audio = (
            file.add_stream("libx264", RATE, {"g": "8", "crf": "10"}),
            file.add_stream("aac", 44100),
        )
        video.height, video.width = 64, 96
        for step in range(30):
            file.mux(video.encode(av.VideoFrame.from_ndarray(dark[40:104, step * 3 : step * 3 + 96].copy())))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(44100, dtype="f4") / 9)[None] / 4, "fltp", "mono")
        tone.sample_rate = 44100
        file.mux([*audio.encode(tone), *audio.encode(), *video.encode()])
    return tmp_path / "clip.mp4"


def sound(path):
    with av.open(path) as file:
        return b"".join(bytes(packet) for packet in file.demux(audio=0))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_frame_rate_and_sound_are_kept(suffix, clip):
    output = clip.with_name(f"out{suffix}")
    enhance_files(clip, output)
    with av.open(output) as file:
        assert file.streams.video[0].guessed_rate == RATE
    assert sound(output) == sound(clip)
    assert np.abs(np.asarray(imread(output), float) - enhance(np.asarray(imread(clip)))).mean() < 4


def test_frames_can_be_read_in_any_order(clip, rng):
    frames, everything = imread(clip), np.asarray(imread(clip))
    for index in rng.permutation(30):
        assert np.array_equal(frames[int(index)], everything[index])


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".webm"])
def test_an_array_with_odd_sides_becomes_a_video(suffix, tmp_path, lit):
    stack = np.stack([lit[:51, at : at + 75] for at in range(6)])
    imwrite(tmp_path / f"a{suffix}", stack)
    assert np.abs(np.asarray(imread(tmp_path / f"a{suffix}"), float) - stack).mean() < 4


def test_a_truncated_video_is_named(clip):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    with pytest.raises(LowlightError, match=r"clip\.mp4"):
        enhance_files(clip, clip.with_name("out.mp4"))
    assert not clip.with_name("out.mp4").exists()


@pytest.mark.parametrize("suffix", [".mkv", ".webm", ".avi"])
def test_a_video_that_ends_early_is_named(suffix, tmp_path, rng):
    path = tmp_path / f"in/a{suffix}"
    imwrite(path, rng.integers(0, 256, (40, 32, 32, 3), "u1"))
    assert len(imread(path)) == 40
    with av.open(path) as file:
        cut = [packet.pos for packet in file.demux() if packet.size][25] - 8  # between two frames
    path.write_bytes(path.read_bytes()[:cut])
    assert "truncated" in enhance_files(path.parent, tmp_path / "out").failed[path]


def test_faint_16_bit_values_are_refused(tmp_path, rng):
    with pytest.raises(LowlightError, match=r"use \.tif"):
        imwrite(tmp_path / "a.mp4", rng.poisson(100, (5, 32, 32)).astype("u2"))
    assert not list(tmp_path.iterdir())
