"""Which packet of a video becomes which frame, and when it is shown.

Timestamps cannot tell: AVI has none for frames that are stored out of order, and cameras repeat them. So packets are
known by their number in the file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...arrays.picture import check_decodable
from ...errors import LowlightError

if TYPE_CHECKING:
    from av import AVRational, Packet, VideoFrame, VideoStream
    from av.container import InputContainer

DEFAULT_RATE = 25
MICROSECONDS = 10**6
_ONE_FRAME_A_PACKET = ("mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm")
_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop WebM's alpha


class Keyframe(NamedTuple):
    packet: int
    time: int  # to seek to
    position: int | None  # with its size, this recognises it after a seek
    size: int


@dataclass(frozen=True)
class Index:
    packets: list[int]  # by frame
    keyframes: dict[int, Keyframe]  # by frame, in order
    times: list[int]  # by frame, strictly rising
    time_base: Fraction
    rate: Fraction


def fraction(ratio: "AVRational | int") -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def video_stream(container: "InputContainer") -> "VideoStream":
    """Not a cover picture."""
    stream = container.streams.best("video")
    if stream is None:
        raise LowlightError("it has no video stream")
    if stream.codec_context is None:
        raise LowlightError("its video codec is not one that FFmpeg can decode")
    return stream  # type: ignore[return-value]


def decoded(stream: "VideoStream", packets: Iterator["Packet"], first: int) -> Iterator["VideoFrame"]:
    """The frames of consecutive packets, as they are shown. The `pts` of each is its packet's number."""
    import av

    decoder = stream.codec_context
    if {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1":
        decoder = av.CodecContext.create(_WITH_ALPHA.get(decoder.name, decoder.name), "r")  # type: ignore[assignment]
    decoder.thread_type = "AUTO"
    for number, packet in enumerate(packets, first):
        packet.pts = packet.dts = number
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def packets_of(container: "InputContainer", stream: "VideoStream") -> Iterator["Packet"]:
    return (packet for packet in container.demux(stream) if packet.size)


@lru_cache(maxsize=8)
def index_of(path: Path, _version: int) -> Index:
    import av

    with av.open(path) as container:
        stream = video_stream(container)
        check_decodable(stream.codec_context.width * stream.codec_context.height)
        times, shown, keyframes = _survey(container, stream)
        time_base = fraction(stream.time_base or 1)
        rate = fraction(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        kind, pixel_format = container.format.name, stream.codec_context.format
        is_plain = kind in _ONE_FRAME_A_PACKET and len(set(times)) == len(times) and 0 in keyframes
    if len(keyframes) == len(times) and kind == "avi":
        packets = shown
    elif is_plain and all(times[number] >= times[0] for number in shown):
        packets = sorted(shown, key=times.__getitem__)
    else:
        with av.open(path) as container:
            stream = video_stream(container)
            is_key = {frame.pts or 0: frame.key_frame for frame in decoded(stream, packets_of(container, stream), 0)}
        packets = list(is_key)
        keyframes = {at: key for at, key in keyframes.items() if is_key.get(at)}  # Xvid marks placeholders as such
    if not packets:
        raise LowlightError("it is truncated or damaged")
    own = [times[number] for number in packets]
    if kind == "avi":  # its times are those of decoding
        own.sort()
    elif kind == "mpeg":  # only some frames have a time, and FFmpeg guesses the others badly
        own = np.linspace(min(own), max(own), len(own)).round().tolist()
    steps = _rising(own, float(1 / (rate * time_base)))
    by_frame = {frame: keyframes[number] for frame, number in enumerate(packets) if number in keyframes}
    if pixel_format and pixel_format.has_palette:  # it comes with an earlier packet, which a seek would skip
        by_frame = {}
    return Index(packets, by_frame, steps, time_base, rate)


def _survey(container: "InputContainer", stream: "VideoStream") -> tuple[list[int], list[int], dict[int, Keyframe]]:
    """Each packet's time, the packets that are shown, and the keyframes. It raises if the file ends early."""
    times: list[int] = []
    shown, keyframes, start, end = [], {}, 0.0, 0.0
    for packet in container.demux():
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None:
            start = min(start, float(time * packet.time_base))
            end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index != stream.index or not packet.size:
            continue
        if packet.is_corrupt:
            raise LowlightError("it is truncated or damaged")
        shown += [] if packet.is_discard else [len(times)]
        if packet.is_keyframe:
            keyframes[len(times)] = Keyframe(len(times), time or 0, packet.pos, packet.size)
        is_guess = packet.pts is None and container.format.name != "avi"
        # A frame without a time of its own gets one that does not advance, and is placed between its neighbours.
        times.append(times[0] if times and (is_guess or time is None) else time or 0)
    if not shown:
        raise LowlightError("it is truncated or damaged")
    _check_length(container, stream, times, end - start)
    return times, shown, keyframes


def _check_length(container: "InputContainer", stream: "VideoStream", times: list[int], end: float) -> None:
    tick = float(stream.time_base or 0)
    if container.format.name == "avi":  # its count includes dropped frames, and its duration shrinks with the file
        promised = stream.frames * tick
    else:
        promised = 0 if stream.frames else (container.duration or 0) / MICROSECONDS
        if len(times) < stream.frames:
            raise LowlightError(f"it is truncated: it holds {len(times)} of its {stream.frames} frames")
    last_frame_may_last = 1.5 * np.diff(sorted(times)).max(initial=0) * tick or 1
    if end + last_frame_may_last < promised:
        raise LowlightError(f"it is truncated: it ends after {end:.2f} of its {promised:.2f} seconds")


def _rising(times: list[int], step: float) -> list[int]:
    """Frames whose time does not advance are spread out up to the next that does, or follow at the nominal rate."""
    values, frames = np.array(times, float), np.arange(len(times))
    anchors = np.flatnonzero(np.diff(np.maximum.accumulate(values), prepend=-np.inf) > 0)
    spread = np.interp(frames, anchors, values[anchors]) + (frames - anchors[-1]).clip(min=0) * step
    return strictly_rising(spread)


def strictly_rising(times: np.ndarray) -> list[int]:
    frames = np.arange(len(times))
    return (np.maximum.accumulate(np.rint(times).astype(np.int64) - frames) + frames).tolist()
