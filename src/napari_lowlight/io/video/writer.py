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
from .frames import MATRICES, RGB_FORMATS, Frames, Look
from .index import DEFAULT_RATE, MICROSECONDS, Index, strictly_rising, video_stream

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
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
    look = frames.look if frames else Look()
    with ExitStack() as files:
        # Sound and timing fit only if no frame was added or taken away.
        source = files.enter_context(av.open(frames.path)) if frames and len(frames) == layout.count else None
        start = Fraction(max(source.start_time or 0, 0), MICROSECONDS) if source else Fraction(0)
        timing = _timing_of(frames.index, start, suffix) if frames and source else _even_timing(picture)
        tags = _with_history(_kept_tags(source.metadata) if source else {}, picture.history)
        output = files.enter_context(av.open(path, "w", container_options=_flags_for(tags, suffix)))
        output.metadata.update(tags)
        stream = _add_video(output, suffix, layout, timing, dtype, look)
        tracks = _other_tracks(source, output, stream, start, writing) if source else None
        for pixels, time in zip(_pixels(picture, dtype, stream, writing.report), timing.times, strict=True):
            frame = _frame_of(pixels, stream, look)
            frame.pts, frame.time_base = time, timing.time_base
            output.mux(stream.encode(frame))
            if tracks:
                tracks.write_until(time * timing.time_base)
        output.mux(stream.encode())
        if tracks:
            tracks.finish()


def _timing_of(index: Index, start: Fraction, suffix: str) -> Timing:
    time_base = index.time_base
    if suffix == ".avi":  # it counts in frames
        time_base = 1 / index.rate
    elif suffix in (".mkv", ".webm"):
        time_base = max(time_base, Fraction(1, _FASTEST_RATE))
    seconds = (np.array(index.times) * float(index.time_base) - float(start)).clip(min=0)
    return Timing(index.rate, time_base, strictly_rising(seconds / float(time_base)))


def _even_timing(picture: Picture) -> Timing:
    interval = converted(picture.scale.get("T", 0), picture.units.get("T"), "s") or 1 / DEFAULT_RATE
    if not _SLOWEST_RATE * interval <= 1 <= _FASTEST_RATE * interval:
        raise LowlightError(f"A video cannot hold frames that are {interval:g} s apart; use .tif.")
    rate = Fraction(1 / interval).limit_denominator(1001)
    return Timing(rate, 1 / rate, list(range(picture.shape[0])))


def _flags_for(tags: dict[str, str], suffix: str) -> dict[str, str]:
    """MP4 keeps a phone's own tags only under a flag, and with it hides a title from some players."""
    is_needed = suffix in (".mp4", ".mov", ".m4v") and any(key.startswith("com.") for key in tags)
    return {"movflags": "use_metadata_tags"} if is_needed else {}


def _kept_tags(tags: dict[str, str]) -> dict[str, str]:
    kept = {key: value for key, value in tags.items() if key.lower() not in _ABOUT_THE_OLD_FILE}
    if "creation_time" in kept:  # FFmpeg joins the date of the header and that of a tag, and cannot write the two
        kept["creation_time"] = kept["creation_time"].partition(";")[0]
    return kept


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
    if sum(not other.disposition & other.disposition.attached_pic for other in source.streams.video) > 1:
        writing.remarks.append("only the main one of its video tracks is kept")
    output.set_chapters(source.chapters())
    return Tracks(source, output, start, writing.remarks)


def _pixels(picture: Picture, dtype: np.dtype, stream: "VideoStream", report: Report) -> Iterator[np.ndarray]:
    """Frames of RGB or, if the stream can hold it, RGBA."""
    layout, brightest = Layout.of(picture), 0.0
    holds_alpha = "yuva" in (stream.codec_context.pix_fmt or "")
    for slab in slabs(picture.data, report):
        for pixels in map(picture.at_measured_depth, slab.reshape(-1, *layout.size, layout.samples)):
            if layout.samples == 4 and not holds_alpha:
                if pixels[..., 3].min() < np.iinfo(dtype).max:
                    raise LowlightError("An MP4 file cannot hold transparency; use .mov, .mkv or .webm.")
                pixels = pixels[..., :3]
            if dtype.char == "H" and not picture.video:
                brightest = max(brightest, float(pixels[..., :3].mean()))
            yield np.ascontiguousarray(np.broadcast_to(pixels, (*layout.size, max(pixels.shape[-1], 3))), dtype.char)
    if 0 < brightest < FEWEST_LEVELS * _SIXTEEN_TO_TEN_BITS:
        raise LowlightError(f"In a video's 10 bits, 16-bit values around {brightest:.0f} are black; use .tif.")


def _frame_of(pixels: np.ndarray, stream: "VideoStream", look: Look) -> "VideoFrame":
    from av import VideoFrame

    frame = VideoFrame.from_ndarray(pixels, RGB_FORMATS[pixels.dtype.char, pixels.shape[-1]]).reformat(
        format=stream.codec_context.pix_fmt,
        dst_colorspace=MATRICES[look.matrix],
        dst_color_range=look.range,
    )
    frame.colorspace, frame.color_primaries, frame.color_trc = look.matrix, look.primaries, look.transfer
    return frame


def _add_video(
    output: "OutputContainer", suffix: str, layout: Layout, timing: Timing, dtype: np.dtype, look: Look
) -> "VideoStream":
    (height, width), deep = layout.size, dtype.char == "H"
    if layout.samples == 4 and suffix in _WITH_ALPHA:
        codec, options, *formats = _WITH_ALPHA[suffix]
        pixel_format = formats[deep]
    else:
        codec, options = _VP9 if suffix == ".webm" else _H264
        sampling = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # subsampled colour needs even sides
        pixel_format = f"{sampling}10le" if deep and codec == "libx264" else sampling  # PyAV's VP9 has 8 bits
    if look.field_order and codec == "libx264" and height % 4 == 0:  # or players would show the fields as combs
        options = options | {"x264-params": "tff=1" if look.field_order in _TOP_FIELD_FIRST else "bff=1"}
    stream: VideoStream = output.add_stream(codec, timing.rate, dict(options))  # type: ignore[assignment]
    context = stream.codec_context
    context.height, context.width, context.sample_aspect_ratio = height, width, look.pixel_aspect
    context.pix_fmt, context.time_base = pixel_format, timing.time_base
    context.colorspace, context.color_range = look.matrix, look.range
    context.color_primaries, context.color_trc = look.primaries, look.transfer
    return stream
