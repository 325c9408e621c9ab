"""Take a video's sound and subtitles along. A track that the new container cannot hold is converted."""

import io
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

_SOUND_CODECS = {"webm": "libopus", "avi": "libmp3lame"}  # and AAC in the others
_TEXT_CODECS = {"webm": "webvtt", "matroska": "subrip", "mp4": "mov_text", "mov": "mov_text", "ipod": "mov_text"}
_SAMPLE_RATE, _BITS_PER_CHANNEL = 48_000, 96_000
_MILLISECOND = Fraction(1, 1000)


class Tracks:
    """Make it before the first packet is written."""

    def __init__(self, source: InputContainer, output: OutputContainer, start: Fraction, remarks: list[str]) -> None:
        self._output, self._start = output, start
        self._converters: dict[int, _Copy] = {}
        for stream in (*source.streams.audio, *source.streams.subtitles):
            if converter := _converter(stream, output):
                converter.target.metadata.update(stream.metadata)
                converter.target.disposition = stream.disposition
                self._converters[stream.index] = converter
            else:
                kind = "sound" if stream.type == "audio" else "subtitle"
                cause = "FFmpeg cannot decode it" if stream.codec_context is None else "the format cannot hold it"
                remarks.append(f"{kind} track {stream.index} is left out, because {cause}")
        streams = tuple(source.streams[index] for index in self._converters)
        self._packets = (packet for packet in source.demux(streams) if packet.size) if streams else iter(())
        self._pending = next(self._packets, None)

    def write_until(self, seconds: Fraction | float) -> None:
        while (packet := self._pending) is not None:
            shift = round(self._start / packet.time_base)
            time = packet.pts if packet.dts is None else packet.dts
            if time is not None and (time - shift) * packet.time_base > seconds:
                return
            packet.pts, packet.dts = (None if at is None else at - shift for at in (packet.pts, packet.dts))
            self._output.mux(self._converters[packet.stream_index].convert(packet))
            self._pending = next(self._packets, None)

    def finish(self) -> None:
        self.write_until(float("inf"))
        for converter in self._converters.values():
            self._output.mux(converter.flush())


class _Copy:
    def __init__(self, source: Any, target: Any) -> None:
        self.source, self.target = source, target
        self._last: int | None = None

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        if packet.dts is None:
            return []
        if self._last is not None and packet.dts <= self._last:  # no container takes a time twice
            packet.pts = packet.dts = self._last + 1
        self._last, packet.stream = packet.dts, self.target
        return [packet]

    def flush(self) -> list[av.Packet]:
        return []


class _Sound(_Copy):
    def convert(self, packet: av.Packet) -> list[av.Packet]:
        return [coded for frame in packet.decode() for coded in self.target.encode(frame)]

    def flush(self) -> list[av.Packet]:
        return self.target.encode()


class _Text(_Copy):
    """The codecs that are written all hold plain UTF-8, and MP4's puts its length first."""

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        cues = self.source.codec_context.decode(packet)
        text = b"\n".join(cue.dialogue for cue in cues if hasattr(cue, "dialogue"))
        if not text or packet.pts is None:
            return []
        coded = av.Packet(len(text).to_bytes(2) + text if self.is_mp4 else text)
        coded.time_base, coded.duration = packet.time_base, packet.duration
        coded.pts = coded.dts = packet.pts
        return super().convert(coded)

    @property
    def is_mp4(self) -> bool:
        return _TEXT_CODECS[self.target.container.format.name] == "mov_text"


def _converter(stream: Stream, output: OutputContainer) -> _Copy | None:
    container = output.format.name
    if stream.codec_context is None:
        return None
    if _fits(stream, stream.codec_context.name, container):
        return _Copy(stream, output.add_stream_from_template(stream))
    if isinstance(stream, av.AudioStream):
        channels = min(stream.codec_context.channels, 2)
        target: Any = output.add_stream(
            _SOUND_CODECS.get(container, "aac"), _SAMPLE_RATE, layout=("mono", "stereo")[channels - 1]
        )
        target.codec_context.bit_rate = channels * _BITS_PER_CHANNEL
        return _Sound(stream, target)
    if stream.codec_context.codec.text_sub and container in _TEXT_CODECS:
        stream.codec_context.open(strict=False)
        target = output.add_stream(_TEXT_CODECS[container], time_base=_MILLISECOND)
        target.codec_context.subtitle_header = stream.codec_context.subtitle_header  # type: ignore[attr-defined]
        return _Text(stream, target)
    return None


def _fits(stream: Stream, codec: str, container: str) -> bool:
    """Only a trial tells: a muxer's list of codecs is both too long and too short."""
    try:
        with av.open(io.BytesIO(), "w", format=container) as trial:
            trial.add_stream_from_template(stream)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    # AVI takes AAC and Opus, but hardly a player does, and it has no subtitles.
    return container != "avi" or codec.startswith(("pcm", "mp", "ac3", "adpcm"))
