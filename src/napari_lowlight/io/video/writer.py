"""Write video, with the timing, colour tags, dates, sound and subtitles of its source."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...arrays.axes import Layout
from ...arrays.picture import Picture
from ...arrays.slabs import Report, slabs
from ...arrays.units import converted
from ...errors import LowlightError, import_extra
from ..acquisition import Acquisition, Writing
from ..depth import FEWEST_LEVELS
from .frames import MATRICES, Frames, Look
from .index import DEFAULT_RATE, strictly_rising, video_stream

if TYPE_CHECKING:
    from av import VideoStream
    from av.container import InputContainer, OutputContainer

    from .tracks import Tracks

_SIXTEEN_TO_TEN_BITS = 64
_SLOWEST_RATE, _FASTEST_RATE = 1 / 60, 1000  # containers count in milliseconds, and not for long
_H264 = "libx264", {"crf": "17", "preset": "superfast"}
_VP9 = "libvpx-vp9", {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6"}
_WITH_ALPHA = {  # codec, its options, and the pixel formats for 8 and 16 bits
    ".mov": ("prores_ks", {"profile": "4444"}, "yuva444p10le", "yuva444p10le"),
    ".mkv": ("ffv1", {}, "yuva444p", "yuva444p16le"),
    ".avi": ("ffv1", {}, "yuva444p", "yuva444p16le"),
    ".webm": (*_VP9, "yuva420p", "yuva420p"),
}
_HISTORY_TAGS = ("comment", "description", "synopsis")
_TOP_FIELD_FIRST = (2, 4)  # FFmpeg's AV_FIELD_TT and AV_FIELD_TB
_ABOUT_THE_OLD_FILE = (
    "major_brand",
    "minor_version",
    "compatible_brands",
    "encoder",
    "duration",
    "alpha_mode",
    "rotate",
)


class Timing(NamedTuple):
    rate: Fraction
    time_base: Fraction
    times: list[int]


def write(path: Path, images: Acquisition, writing: Writing) -> None:
    av, picture, suffix = import_extra("av", "video", "Writing video"), images.read(0), path.suffix.lower()
    layout, dtype = Layout.of(picture), picture.depth or picture.dtype
    if layout.axes[1:] not in ("YX", "YXS") or layout.samples == 2 or dtype.char not in "BH":
        raise LowlightError(f"A video needs 8- or 16-bit TYX or TYXS, not {picture.dtype} {layout.axes}; use .tif.")
    frames = Frames(picture.video) if picture.video else None
    look, is_whole = frames.look if frames else Look(), bool(frames and len(frames) == layout.count)
    timing = (
        Timing(frames.index.rate, frames.index.time_base, frames.index.times)
        if frames and is_whole
        else _even_timing(picture)
    )
    with ExitStack() as files:
        source = files.enter_context(av.open(picture.video)) if is_whole else None
        tags = _kept_tags(source.metadata) if source else {}
        # MP4 keeps a phone's place and model only under a flag, and with it hides a title from some players.
        flags = {"movflags": "use_metadata_tags"} if any(key.startswith("com.") for key in tags) else {}
        output = files.enter_context(
            av.open(path, "w", container_options=flags if suffix in (".mp4", ".mov", ".m4v") else {})
        )
        output.metadata.update(_with_history(tags, picture.history))
        stream = _add_video(output, suffix, layout, timing.rate, dtype, look)
        start = max(Fraction(source.start_time or 0, 10**6), Fraction(0)) if source else Fraction(0)
        time_base = stream.codec_context.time_base = _time_base(timing, suffix)
        times = strictly_rising(
            (np.array(timing.times) * float(timing.time_base) - float(start)).clip(min=0) / float(time_base)
        )
        tracks = _other_tracks(source, output, stream, start, writing) if source else None
        for pixels, time in zip(_pixels(picture, dtype, stream, writing.report, bool(frames)), times, strict=True):
            kind = ("rgb24", "rgba") if dtype.char == "B" else ("rgb48le", "rgba64le")
            frame = av.VideoFrame.from_ndarray(pixels, kind[pixels.shape[-1] == 4])
            frame = frame.reformat(
                format=stream.codec_context.pix_fmt, dst_colorspace=MATRICES[look.matrix], dst_color_range=look.range
            )
            frame.colorspace, frame.color_primaries, frame.color_trc = look.matrix, look.primaries, look.transfer
            frame.pts, frame.time_base = time, time_base
            output.mux(stream.encode(frame))
            if tracks:
                tracks.write_until(time * time_base)
        output.mux(stream.encode())
        if tracks:
            tracks.finish()


def _even_timing(picture: Picture) -> Timing:
    interval = converted(picture.scale.get("T", 0), picture.units.get("T"), "s") or 1 / DEFAULT_RATE
    if not _SLOWEST_RATE * interval <= 1 <= _FASTEST_RATE * interval:
        raise LowlightError(f"A video cannot hold frames that are {interval:g} s apart; use .tif.")
    rate = Fraction(1 / interval).limit_denominator(1001)
    return Timing(rate, 1 / rate, list(range(picture.shape[0])))


def _time_base(timing: Timing, suffix: str) -> Fraction:
    if suffix == ".avi":  # it counts in frames
        return 1 / timing.rate
    return max(timing.time_base, Fraction(1, _FASTEST_RATE)) if suffix in (".mkv", ".webm") else timing.time_base


def _kept_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key.lower() not in _ABOUT_THE_OLD_FILE}


def _with_history(tags: dict[str, str], history: str) -> dict[str, str]:
    """In a tag that every container has, unless the user has written there."""
    taken = {key.lower() for key in tags}
    key = next((key for key in _HISTORY_TAGS if key not in taken), _HISTORY_TAGS[-1])
    return tags | {key: history} if history else tags


def _other_tracks(
    source: "InputContainer", output: "OutputContainer", stream: "VideoStream", start: Fraction, writing: Writing
) -> "Tracks":
    from .tracks import Tracks

    stream.metadata.update(_kept_tags(video_stream(source).metadata))
    output.set_chapters(source.chapters())
    return Tracks(source, output, start, writing.remarks)


def _pixels(
    picture: Picture, dtype: np.dtype, stream: "VideoStream", report: Report, was_video: bool
) -> Iterator[np.ndarray]:
    """Frames of RGB or, if the stream can hold it, RGBA."""
    layout, brightest = Layout.of(picture), 0.0
    holds_alpha = "yuva" in (stream.codec_context.pix_fmt or "")
    for slab in slabs(picture.data, report):
        for pixels in map(picture.at_measured_depth, slab.reshape(-1, *layout.size, layout.samples)):
            if layout.samples == 4 and not holds_alpha:
                if pixels[..., 3].min() < np.iinfo(dtype).max:
                    raise LowlightError("An MP4 file cannot hold transparency; use .mov, .mkv or .webm.")
                pixels = pixels[..., :3]
            if dtype.char == "H" and not was_video:
                brightest = max(brightest, float(pixels[..., :3].mean()))
            yield np.ascontiguousarray(np.broadcast_to(pixels, (*layout.size, max(pixels.shape[-1], 3))), dtype.char)
    if 0 < brightest < FEWEST_LEVELS * _SIXTEEN_TO_TEN_BITS:
        raise LowlightError(f"In a video's 10 bits, 16-bit values around {brightest:.0f} are black; use .tif.")


def _add_video(
    output: "OutputContainer", suffix: str, layout: Layout, rate: Fraction, dtype: np.dtype, look: Look
) -> "VideoStream":
    (height, width), deep = layout.size, dtype.char == "H"
    if layout.samples == 4 and suffix in _WITH_ALPHA:
        codec, options, *formats = _WITH_ALPHA[suffix]
        pixel_format = formats[deep]
    else:
        codec, options = _VP9 if suffix == ".webm" else _H264
        sampling = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # subsampled colour needs even sides
        pixel_format = f"{sampling}10le" if deep else sampling
    if look.field_order and codec == "libx264" and height % 4 == 0:  # or players would show the fields as combs
        options = options | {"x264-params": "tff=1" if look.field_order in _TOP_FIELD_FIRST else "bff=1"}
    stream: VideoStream = output.add_stream(codec, rate, dict(options))  # type: ignore[assignment]
    context = stream.codec_context
    context.height, context.width, context.pix_fmt, context.sample_aspect_ratio = (
        height,
        width,
        pixel_format,
        look.pixel_aspect,
    )
    context.colorspace, context.color_range = look.matrix, look.range
    context.color_primaries, context.color_trc = look.primaries, look.transfer
    return stream
