"""A video as an array of upright RGB frames."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.picture import Picture
from ...errors import LowlightError, explained, import_extra
from ..acquisition import Acquisition
from ..colours import HLG, PQ, from_hdr
from .index import Keyframe, decoded, fraction, index_of, packets_of, video_stream

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
OTHER_SUFFIXES = (".mts", ".m2ts", ".3gp", ".mpg", ".mpeg", ".wmv", ".flv")  # read, and not written
BT709, BT601, BT2020 = 1, 6, 9  # as ITU-T H.273 numbers them
MATRICES = {BT709: "ITU709", 4: "FCC", 5: "ITU601", BT601: "ITU601", 7: "SMPTE240M", BT2020: "BT2020"}
LIMITED_RANGE, FULL_RANGE = 1, 2
RGB_FORMATS = {("B", 3): "rgb24", ("B", 4): "rgba", ("H", 3): "rgb48le", ("H", 4): "rgba64le"}
_TALLEST_SD = 576  # players take an untagged video for BT.601 up to here, and for BT.709 above


@dataclass(frozen=True)
class Look:
    """How the frames, as they are handed out, are to be stored and shown."""

    matrix: int = BT709
    range: int = LIMITED_RANGE
    primaries: int = BT709
    transfer: int = BT709
    pixel_aspect: Fraction = Fraction(1)
    field_order: int | None = None  # FFmpeg's number, if it is interlaced


class Frames:
    """(T, Y, X, 3 or 4), decoded on demand. Reading in order never seeks."""

    ndim = 4

    def __init__(self, path: Path) -> None:
        av = import_extra("av", "video", "Reading video")
        self.path, self.index = path, index_of(path, path.stat().st_mtime_ns)
        self._keyframes = list(self.index.keyframes)
        with av.open(path) as container:
            stream = video_stream(container)
            aspect, field_order = fraction(stream.sample_aspect_ratio or 1), stream.codec_context.field_order
            self._describe(next(decoded(stream, packets_of(container, stream), 0)), aspect, field_order)
        self._lock, self._decoder, self._next = threading.Lock(), self._decode(0), 0
        self.shape = (len(self.index.packets), *self._frame(0).shape)
        self.chunks = (1, *self.shape[1:])

    def _describe(self, first: "VideoFrame", aspect: Fraction, field_order: int) -> None:
        self._hdr = first.color_trc if first.color_trc in (PQ, HLG) else None
        deep = bool(self._hdr) or first.format.components[0].bits > 8
        has_alpha = any(part.is_alpha for part in first.format.components) and not first.format.has_palette
        self.dtype = np.dtype(np.uint16 if deep else np.uint8)
        self._format = RGB_FORMATS[self.dtype.char, 4 if has_alpha else 3]
        guess = BT2020 if self._hdr else BT601 if min(first.width, first.height) <= _TALLEST_SD else BT709
        self._matrix = first.colorspace if first.colorspace in MATRICES else guess
        self._size = first.width, first.height
        # The display matrix takes (x, y) to (a x + c y, b x + d y).
        side_data = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist() if side_data else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        self._steps = [-1 if value < 0 else 1 for value in ((b, c) if self._transposed else (d, a))]
        aspect = 1 / aspect if self._transposed else aspect
        fields = int(field_order) if first.interlaced_frame and not side_data else None
        if self._hdr:
            self.look = Look(pixel_aspect=aspect, field_order=fields)
        else:
            is_full = first.color_range == FULL_RANGE and not first.format.is_rgb
            tags = self._matrix, FULL_RANGE if is_full else LIMITED_RANGE, first.color_primaries, first.color_trc
            self.look = Look(*tags, aspect, fields)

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
        if first is Ellipsis:
            first, rest = slice(None), [first, *rest]
        wanted = np.arange(len(self))[first]
        if wanted.ndim == 0:
            return self._frame(int(wanted))[tuple(rest)].copy()
        frames = np.empty((len(wanted), *np.empty(self.shape[1:], [])[tuple(rest)].shape), self.dtype)
        for slot in np.argsort(wanted):  # a decoder only goes forwards
            frames[slot] = self._frame(int(wanted[slot]))[tuple(rest)]
        return frames

    def _frame(self, number: int) -> np.ndarray:
        with self._lock:
            if number != self._next - 1:
                if number < self._next or self._keyframe_before(number) > self._next:
                    self._decoder = self._decode(number)
                wanted, self._next = self.index.packets[number], len(self.index.packets) + 1  # until it is found
                with explained(f"Cannot read frame {number} of {self.path}"):
                    frame = next((frame for frame in self._decoder if frame.pts == wanted), None)
                if frame is None:
                    raise LowlightError(f"Cannot read {self.path}: frame {number} is missing or damaged.")
                self._next, self._last = number + 1, self._pixels(frame)
            return self._last

    def _pixels(self, frame: "VideoFrame") -> np.ndarray:
        width, height = self._size  # a stream may change its size
        matrix = MATRICES[self._matrix]
        pixels = frame.to_ndarray(width=width, height=height, format=self._format, src_colorspace=matrix)
        pixels = from_hdr(pixels, self._hdr) if self._hdr else pixels
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[:: self._steps[0], :: self._steps[1]]

    def _keyframe_before(self, number: int) -> int:
        at = bisect_right(self._keyframes, number)
        return self._keyframes[at - 1] if at else 0

    def _decode(self, start: int) -> Iterator["VideoFrame"]:
        """From a keyframe before `start`. Where a seek does not find it, the packets are read from the beginning."""
        import av

        frame = self._keyframe_before(start)
        keyframe = self.index.keyframes[frame] if frame else None
        if keyframe:
            with av.open(self.path) as container:
                stream = video_stream(container)
                if packets := _sought(container, stream, keyframe):
                    yield from decoded(stream, packets, keyframe.packet)
                    return
        with av.open(self.path) as container:
            stream = video_stream(container)
            packets, first = packets_of(container, stream), keyframe.packet if keyframe else 0
            yield from decoded(stream, (packet for at, packet in enumerate(packets) if at >= first), first)


def _sought(container: "InputContainer", stream: "VideoStream", keyframe: Keyframe) -> Iterator["Packet"] | None:
    """Transport streams seek only roughly, so a second try aims earlier."""
    import av

    for early in (0, round(2 / (stream.time_base or 1))):
        try:
            container.seek(keyframe.time - early, stream=stream)
        except av.FFmpegError:
            return None
        packets = packets_of(container, stream)
        for packet in packets:
            if keyframe.position is None or (packet.pos or 0) > keyframe.position:
                break
            if (packet.pos, packet.size) == (keyframe.position, keyframe.size):
                return chain([packet], packets)
    return None


def open_images(path: Path) -> Acquisition:
    frames = Frames(path.resolve())
    scale = {"T": float(1 / frames.index.rate)}
    return Acquisition.of(Picture(frames, "TYXS", scale, {"T": "s"}, video=frames.path, origin="camera"))
