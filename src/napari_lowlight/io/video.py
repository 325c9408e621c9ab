"""Video through PyAV, one frame at a time."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.axes import Layout
from ..arrays.picture import Picture, check_decodable
from ..arrays.slabs import Report, slabs
from ..errors import LowlightError, explained, import_extra
from .depth import FEWEST_LEVELS

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
_BT709, _DEFAULT_RATE, _MICROSECONDS = 1, 25, 10**6
_SIXTEEN_TO_TEN_BITS = 64
_SLOWEST_RATE, _FASTEST_RATE = 1 / 60, 1000  # containers count in milliseconds, and not for long


class Frames:
    """A video as a (T, Y, X, 3) array that decodes on demand. Reading in order never seeks."""

    ndim = 4

    def __init__(self, path: Path) -> None:
        av = import_extra("av", "video", "Reading video")
        self.path = path
        with av.open(path) as container:
            if not container.streams.video:
                raise LowlightError("it has no video stream")
            stream = container.streams.video[0]
            check_decodable(stream.width * stream.height)
            self.times, self.keyframes = _index(container, stream)
            self.time_base, self.rate = stream.time_base, stream.guessed_rate or stream.average_rate
            self.dtype = np.dtype(np.uint16 if stream.format.components[0].bits > 8 else np.uint8)
        self._lock, self._decoder, self._next = threading.Lock(), self._decode(0), 0
        self.shape = (len(self.times), *self._frame(0).shape)
        self.chunks = (1, *self.shape[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.path,)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape)) * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        wanted = range(len(self))[first]
        if isinstance(wanted, int):
            return self._frame(wanted)[tuple(rest)]
        frames = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        for slot, index in enumerate(wanted):
            frames[slot] = self._frame(index)
        return frames[(slice(None), *rest)]

    def _frame(self, index: int) -> np.ndarray:
        with self._lock:
            if index != self._next - 1:
                if index < self._next or self._keyframe(index) > self.times[self._next]:
                    self._decoder, self._next = self._decode(index), index
                with explained(f"Cannot read frame {index} of {self.path}"):
                    for _ in range(index + 1 - self._next):
                        frame = next(self._decoder, None)
                if frame is None:
                    raise LowlightError(f"Cannot read {self.path}: frame {index} is missing or damaged.")
                pixels = frame.to_ndarray(format="rgb24" if self.dtype == np.uint8 else "rgb48le")
                self._next, self._last = index + 1, np.rot90(pixels, round(frame.rotation / 90))
            return self._last

    def _keyframe(self, index: int) -> int:
        return self.keyframes[max(int(np.searchsorted(self.keyframes, self.times[index], "right")) - 1, 0)]

    def _decode(self, start: int) -> Iterator[Any]:
        with import_extra("av", "video", "Reading video").open(self.path) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            if start:
                container.seek(self._keyframe(start), stream=stream)
            yield from (frame for frame in container.decode(stream) if not start or _time(frame) >= self.times[start])


def _index(container: Any, stream: Any) -> tuple[list[int], list[int]]:
    """The times of all frames and of the keyframes. It raises if the file holds less than its header promises."""
    times, keyframes, packets, end = [], [], 0, 0.0
    for packet in container.demux():
        if _time(packet) is None:
            continue
        end = max(end, float((_time(packet) + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index or not packet.size:
            continue
        if packet.is_corrupt:
            raise LowlightError("it is truncated or damaged")
        packets += 1
        if not packet.is_discard:
            times.append(_time(packet))
        if packet.is_keyframe:
            keyframes.append(_time(packet))
    if container.format.name == "avi":  # its count includes dropped frames, and its duration shrinks with the file
        promised = float(stream.frames * stream.time_base)
    else:
        promised = 0 if stream.frames else (container.duration or 0) / _MICROSECONDS
        if packets < stream.frames:
            raise LowlightError(f"it is truncated: it holds {packets} of its {stream.frames} frames")
    if not times:
        raise LowlightError("it is truncated or damaged")
    times.sort()
    last_frame_may_last = 1.5 * float(np.diff(times).max(initial=0) * stream.time_base) if len(times) > 1 else 1
    if end + last_frame_may_last < promised:
        raise LowlightError(f"it is truncated: it ends after {end:.2f} of its {promised:.2f} seconds")
    return times, sorted(keyframes)


def _time(item: Any) -> int:
    return item.dts if item.pts is None else item.pts


def read(path: Path) -> Picture:
    frames = Frames(path.resolve())
    return Picture(frames, "TYXS", {"T": float(1 / frames.rate)}, {"T": "s"}, video=path.resolve(), origin="camera")


def write(path: Path, picture: Picture, report: Report) -> None:
    av, layout = import_extra("av", "video", "Writing video"), Layout.of(picture)
    dtype = picture.depth or picture.dtype
    if layout.axes[1:] not in ("YX", "YXS") or layout.samples not in (1, 3) or dtype.char not in "BH":
        raise LowlightError(f"A video needs 8- or 16-bit TYX or TYXS, not {picture.dtype} {layout.axes}; use .tif.")
    deep = dtype.char == "H"
    source = Frames(picture.video) if picture.video else None
    if source and len(source) == layout.count:
        rate, time_base, times = source.rate, source.time_base, source.times
    else:
        interval = picture.scale["T"] if picture.units.get("T") == "s" else 1 / _DEFAULT_RATE
        if not _SLOWEST_RATE * interval <= 1 <= _FASTEST_RATE * interval:
            raise LowlightError(f"A video cannot hold frames that are {interval:g} s apart; use .tif.")
        rate = Fraction(1 / interval).limit_denominator(1001)
        source, time_base, times = None, 1 / rate, list(range(layout.count))
    with ExitStack() as files:
        output = files.enter_context(av.open(path, "w"))
        stream = _add_video(output, path.suffix.lower(), layout.size, rate, deep)
        stream.codec_context.time_base = 1 / rate if path.suffix.lower() == ".avi" else time_base
        sound = _sound(files.enter_context(av.open(source.path)), output) if source else iter(())
        pending = next(sound, None)
        frames = (
            frame for slab in slabs(picture.data, report) for frame in slab.reshape(-1, *layout.size, layout.samples)
        )
        brightest = 0.0
        for pixels, time in zip(frames, times, strict=True):
            colour = np.broadcast_to(picture.at_measured_depth(pixels), (*layout.size, 3))
            colour = np.ascontiguousarray(colour, dtype.char)
            if deep and not source:
                brightest = max(brightest, float(colour.mean()))
            frame = av.VideoFrame.from_ndarray(colour, "rgb48le" if deep else "rgb24")
            frame = frame.reformat(format=stream.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = time, time_base
            output.mux(stream.encode(frame))
            while pending is not None and pending.dts * pending.time_base <= time * time_base:
                output.mux(pending)
                pending = next(sound, None)
        if 0 < brightest < FEWEST_LEVELS * _SIXTEEN_TO_TEN_BITS:
            raise LowlightError(f"In a video's 10 bits, 16-bit values around {brightest:.0f} are black; use .tif.")
        output.mux(stream.encode())
        output.mux([] if pending is None else [pending, *sound])


def _add_video(output: Any, suffix: str, size: tuple[int, int], rate: Fraction, deep: bool) -> Any:
    if suffix == ".webm":
        stream = output.add_stream("libvpx-vp9", rate, {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6"})
    else:
        stream = output.add_stream("libx264", rate, {"crf": "17", "preset": "superfast"})
    stream.height, stream.width = size
    # Subsampled colour needs even sides.
    sampling = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
    stream.pix_fmt = f"{sampling}10le" if deep else sampling
    stream.codec_context.colorspace = _BT709
    return stream


def _sound(source: Any, output: Any) -> Iterator[Any]:
    """The source's audio packets, addressed to new streams of the output. They are not decoded."""
    copies = {stream.index: output.add_stream_from_template(stream) for stream in source.streams.audio}

    def packets() -> Iterator[Any]:
        for packet in source.demux(source.streams.audio) if copies else ():
            if packet.dts is not None:
                packet.stream = copies[packet.stream.index]
                yield packet

    return packets()
