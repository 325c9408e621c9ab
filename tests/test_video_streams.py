"""Videos as cameras and phones write them: order, shape, colour, and the other tracks."""

from fractions import Fraction

import av
import numpy as np
import pytest

from napari_lowlight import LowlightError, enhance_files, imread, imwrite

PQ, HLG, BT2020 = 16, 18, 9


def film(path, frames, codec="libx264", options=None, times=None, sounds=(), prepare=None, matrix="ITU601", **context):
    with av.open(path, "w") as file:
        video = file.add_stream(codec, 25, options or {})
        context = {"height": frames.shape[1], "width": frames.shape[2], "pix_fmt": "yuv420p"} | context
        for name, value in context.items():
            setattr(video.codec_context, name, value)
        tracks = [file.add_stream(name, 48000, layout="mono") for name in sounds]
        extra = prepare(file, video) if prepare else None
        kind = "rgb48le" if frames.dtype == np.uint16 else "rgba" if frames.shape[-1] == 4 else "rgb24"
        packets = []
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), kind)
            frame = frame.reformat(
                format=context["pix_fmt"], dst_colorspace=matrix, dst_color_range=context.get("color_range", 1)
            )
            frame.pts, frame.time_base = number, Fraction(1, 25)
            packets += video.encode(frame)
        for number, packet in enumerate([*packets, *video.encode()]):
            if times:
                packet.pts = packet.dts = times[number]
            file.mux(packet)
        for track in tracks:
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(1920 * len(frames), dtype="f4") / 9)[None] / 4, "fltp", "mono"
            )
            tone.sample_rate, tone.pts = 48000, 0
            file.mux([*track.encode(tone), *track.encode()])
        file.mux(extra or [])
    return path


def numbered(count):
    """Each frame's brightness tells its number."""
    return np.broadcast_to(10 + 4 * np.arange(count, dtype="u1").reshape(-1, 1, 1, 1), (count, 48, 64, 3))


def number_of(frame):
    return round((np.mean(frame) - 9) / 4)  # FFmpeg's conversion to RGB rounds down


def unchanged(source, name):
    report = enhance_files(source, source.with_name(name), strength=0)
    return source.with_name(name), report


@pytest.fixture
def still(lit):
    return np.stack([lit[:96, :128]] * 4)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *(
            (f"a.{suffix}", "libx264", {"g": "12", "x264-params": "b-adapt=0"})
            for suffix in ("avi", "mp4", "mkv", "mts", "flv")
        ),
        *(
            (f"a.{suffix}", "libx264", {"g": "10", "x264-params": "b-adapt=0:open-gop=1"})
            for suffix in ("avi", "mp4", "mts")
        ),
        ("a.avi", "mpeg4", {"g": "9", "bf": "2", "qmax": "2"}),
        ("a.mpg", "mpeg2video", {"g": "9", "bf": "2", "qmax": "2"}),
        ("a.avi", "ffv1", {}),
    ],
)
def test_frames_come_in_order_by_any_access(name, codec, options, tmp_path, rng):
    frames = imread(film(tmp_path / name, numbered(60), codec, options))
    assert [number_of(frame) for frame in np.asarray(frames)] == list(range(60))
    for order in (rng.permutation(60), range(59, -1, -1)):
        assert [number_of(frames[int(at)]) for at in order] == list(order)
    assert [number_of(frame) for frame in frames[50:5:-7, :9]] == list(range(50, 5, -7))
    with av.open(unchanged(tmp_path / name, "out.mp4")[0]) as file:
        written = [(number_of(frame.to_ndarray(format="rgb24")), frame.time) for frame in file.decode(video=0)]
    assert [number for number, _ in written] == list(range(60))
    assert np.diff([time for _, time in written]) == pytest.approx(0.04, abs=0.002)


def test_a_palette_holds_after_a_seek(tmp_path):
    palette = np.stack([np.full(256, 255), *[np.arange(256)[::-1]] * 3], 1).astype("u1")
    with av.open(tmp_path / "a.avi", "w") as file:
        video = file.add_stream("rawvideo", 25, width=64, height=48, pix_fmt="pal8")
        for pixels in numbered(9):
            file.mux(video.encode(av.VideoFrame.from_ndarray((255 - pixels[..., 0], palette), "pal8")))
    frames = imread(tmp_path / "a.avi")
    assert [number_of(frames[at]) for at in (7, 2, 8)] == [7, 2, 8]


def test_16_bits_go_to_webm(tmp_path, still):
    imwrite(tmp_path / "a.webm", still.astype("u2") * 257)
    written = np.asarray(imread(tmp_path / "a.webm"))
    assert np.abs(written / np.iinfo(written.dtype).max * 255 - still).mean() < 4


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_repeated_timestamps_lose_no_frame(suffix, tmp_path):
    source = film(tmp_path / "a.mkv", numbered(8), options={"bf": "0"}, times=[0, 1, 1, 1, 4, 5, 7, 7])
    with av.open(unchanged(source, f"out{suffix}")[0]) as file:
        assert [number_of(frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)] == list(range(8))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_mirroring_and_pixel_aspect(turns, mirrored, tmp_path, still):
    def turn(_, video):
        video.set_display_rotation(90 * turns, hflip=mirrored)

    source = film(tmp_path / "a.mp4", still, prepare=turn, sample_aspect_ratio=Fraction(4, 3))
    shown = np.rot90(still[0], turns)[:, :: -1 if mirrored else 1]
    with av.open(unchanged(source, "out.mp4")[0]) as file:
        frame = next(file.decode(video=0))
        assert file.streams.video[0].sample_aspect_ratio == Fraction(4, 3) ** (-1) ** turns
        assert frame.rotation == 0
        assert np.abs(frame.to_ndarray(format="rgb24") - shown.astype(int)).mean() < 6


@pytest.mark.parametrize(
    ("matrix", "tags"), [("ITU709", (1, 2, 1, 13)), ("ITU601", (6, 1, 6, 6)), ("BT2020", (9, 1, 9, 14))]
)
def test_colour_tags_are_obeyed_and_kept(matrix, tags, tmp_path):
    colour, names = (
        np.full((4, 48, 64, 3), (200, 40, 90), "u1"),
        ("colorspace", "color_range", "color_primaries", "color_trc"),
    )
    source = film(tmp_path / "a.mp4", colour, matrix=matrix, **dict(zip(names, tags, strict=True)))
    assert np.abs(np.asarray(imread(source), int) - colour).max() <= 3
    with av.open(unchanged(source, "out.mp4")[0]) as file:
        frame = next(file.decode(video=0))
    assert tuple(getattr(frame, name) for name in names) == tags
    assert np.abs(frame.to_ndarray(format="rgb24") - colour[0].astype(int)).max() <= 5


@pytest.mark.parametrize(
    "pix_fmt", [f"yuv{sampling}p{depth}" for sampling in (420, 422, 444) for depth in ("", "10le")]
)
def test_frames_are_those_that_pyav_gives(pix_fmt, tmp_path, still):
    frames = np.asarray(imread(film(tmp_path / "a.mp4", still, pix_fmt=pix_fmt)))
    with av.open(tmp_path / "a.mp4") as file:
        kind = "rgb48le" if "10" in pix_fmt else "rgb24"
        assert np.array_equal(frames, [frame.to_ndarray(format=kind) for frame in file.decode(video=0)])


# ITU-R BT.2408's levels for a grey card and for reference white, and BT.709's red at half of that white
@pytest.mark.parametrize(
    ("transfer", "coded", "shown"),
    [
        (HLG, (0.38,) * 3, (0.425,) * 3),
        (PQ, (0.38,) * 3, (0.425,) * 3),
        (HLG, (0.75,) * 3, (0.91,) * 3),
        (PQ, (0.58,) * 3, (0.91,) * 3),
        (PQ, (0.4635, 0.2725, 0.1775), (0.75, 0, 0)),
    ],
)
def test_hdr_becomes_bt709_and_says_so(transfer, coded, shown, tmp_path):
    frames = np.full((3, 48, 64, 3), np.multiply(coded, 65535), "u2")
    tags = {"color_trc": transfer, "color_primaries": BT2020, "colorspace": BT2020}
    source = film(tmp_path / "a.mov", frames, options={"qp": "0"}, matrix="BT2020", pix_fmt="yuv420p10le", **tags)
    with av.open(unchanged(source, "out.mov")[0]) as file:
        frame = next(file.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 1)
    light = (frame.to_ndarray(format="rgb48le").mean((0, 1)) / 65535) ** 2.4
    assert light == pytest.approx(np.power(shown, 2.4), rel=0.04, abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.mov", "qtrle", "argb"), ("a.webm", "libvpx-vp9", "yuva420p")]
)
@pytest.mark.parametrize("suffix", [".mov", ".mkv", ".webm", ".mp4"])
def test_transparency_is_kept_or_refused(suffix, name, codec, pix_fmt, tmp_path, still):
    alpha = np.broadcast_to(np.repeat(np.array([0, 255], "u1"), 64)[:, None], (4, 96, 128, 1))
    source = film(tmp_path / name, np.concatenate([still, alpha], -1), codec, pix_fmt=pix_fmt)
    if suffix == ".mp4":
        with pytest.raises(LowlightError, match="transparency"):
            unchanged(source, "out.mp4")
    else:
        written = np.asarray(imread(unchanged(source, f"out{suffix}")[0]))
        assert np.abs(written[..., 3:] / np.iinfo(written.dtype).max - alpha / 255).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "sound", "output"),
    [
        ("a.mp4", "aac", "b.webm"),
        ("a.mp4", "aac", "b.avi"),
        ("a.avi", "pcm_u8", "b.mp4"),
        ("a.mts", "ac3", "b.mp4"),
        ("a.mkv", "libopus", "b.mov"),
    ],
)
def test_sound_fits_any_container_and_stays_in_step(name, sound, output, tmp_path):
    with av.open(unchanged(film(tmp_path / name, numbered(25), sounds=[sound]), output)[0]) as file:
        frames = list(file.decode())
    heard = [frame for frame in frames if isinstance(frame, av.AudioFrame)]
    assert sum(frame.samples / frame.sample_rate for frame in heard) == pytest.approx(1, abs=0.08)
    assert heard[0].time == pytest.approx(0, abs=0.08)
    assert len(frames) - len(heard) == 25


def test_a_track_that_cannot_be_decoded_is_left_out_and_named(tmp_path, still):
    source = film(tmp_path / "a.mov", still, sounds=("aac", "alac"))
    source.write_bytes(source.read_bytes().replace(b"alac", b"apac"))
    output, report = unchanged(source, "b.mov")
    assert "sound track 2 is left out" in str(report)
    with av.open(output) as file:
        assert len(file.streams.audio) == 1


@pytest.mark.parametrize("steps", [["b.mkv"], ["b.mp4"], ["b.webm"], ["b.mp4", "c.mp4"], ["b.mp4", "c.mkv"]])
def test_dates_and_subtitles_are_kept(steps, tmp_path):
    def subtitle(file, _):
        file.metadata.update({"creation_time": "2020-01-02T03:04:05.000000Z", "title": "Night"})
        packet = av.Packet("Grüße".encode())
        packet.stream = file.add_mux_stream("subrip", time_base=Fraction(1, 1000))
        packet.stream.metadata["language"] = "deu"
        packet.time_base, packet.pts, packet.dts, packet.duration = Fraction(1, 1000), 200, 200, 500
        return [packet]

    path = film(tmp_path / "a.mkv", numbered(25), prepare=subtitle)
    for step in steps:
        path = unchanged(path, step)[0]
    with av.open(path) as file:
        assert (file.metadata["title"], file.metadata["creation_time"][:19]) == ("Night", "2020-01-02T03:04:05")
        assert "sha256" in str(file.metadata)
        (track,) = file.streams.subtitles
        (cue,) = (packet for packet in file.demux(track) if "Grüße".encode() in bytes(packet))
        assert (track.language, float(cue.pts * cue.time_base), float(cue.duration * cue.time_base)) == (
            "deu",
            0.2,
            0.5,
        )


def test_a_batch_turns_a_camcorders_files_into_mp4(tmp_path):
    (tmp_path / "in").mkdir()
    film(tmp_path / "in/00001.MTS", numbered(6), options={"x264-params": "tff=1"})
    assert enhance_files(tmp_path / "in", tmp_path / "out").written == [tmp_path / "out/00001.mp4"]
    with av.open(tmp_path / "out/00001.mp4") as file:
        assert next(file.decode(video=0)).interlaced_frame
