"""Encoding decoded audio with sample-exact trimming, silence in gaps, and one layout and rate throughout."""

from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import NamedTuple, cast

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer

from vidsal_cli.media.containers import Container
from vidsal_cli.media.demuxer import Packet

_STANDARD_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
"""By channel count, the layouts that both AAC and Opus can label."""
_BACK_CHANNELS = {"SL": "BL", "SR": "BR"}
_FALLBACK_SAMPLE_RATE = 48000
_BIT_RATE_PER_CHANNEL = 64000


class AudioEncoding(NamedTuple):
    encoder: str
    layout: str
    sample_rate: int
    is_discrete: bool = False
    """Whether the channels are stored without speaker positions."""


def select_audio_encoding(codec_name: str, formats: Collection[tuple[str, int]], container: Container) -> AudioEncoding:
    """Choose an encoding that keeps every channel of the (layout, sample rate) pairs in `formats`.

    PCM, FLAC and ALAC stay lossless if `container` can store the codec.
    """
    layout = max((av.AudioLayout(name) for name, _ in formats), key=lambda layout: layout.nb_channels)
    sample_rate, standard_layout = max(rate for _, rate in formats), _find_standard_layout(layout)
    if codec_name in container.audio_codecs:
        if codec_name.startswith("pcm_"):
            return AudioEncoding(codec_name, layout.name, sample_rate)
        if codec_name == "flac" or (codec_name == "alac" and layout.nb_channels <= 2):
            return AudioEncoding(codec_name, layout.name, sample_rate)
    if standard_layout is None and "pcm_s24le" in container.audio_codecs:
        return AudioEncoding("pcm_s24le", layout.name, sample_rate)
    encoder = container.audio_encoder if standard_layout else "libopus"
    if sample_rate not in (av.Codec(encoder, "w").audio_rates or ()):
        sample_rate = _FALLBACK_SAMPLE_RATE
    return AudioEncoding(encoder, standard_layout or layout.name, sample_rate, is_discrete=not standard_layout)


def _find_standard_layout(layout: av.AudioLayout) -> str | None:
    """Return the smallest standard layout with all the speakers of `layout`, counting one side pair as back."""

    def get_speakers(layout: av.AudioLayout) -> set[str]:
        names = {channel.name for channel in layout.channels}
        return names if "BL" in names else {_BACK_CHANNELS.get(name, name) for name in names}

    if layout.nb_channels > len(_STANDARD_LAYOUTS):
        return None
    if layout.nb_channels <= 2 or layout.name.endswith(" channels"):
        return _STANDARD_LAYOUTS[layout.nb_channels - 1]
    speakers = get_speakers(layout)
    return next((name for name in _STANDARD_LAYOUTS if speakers <= get_speakers(av.AudioLayout(name))), None)


class AudioEncoder:
    def __init__(
        self, output: OutputContainer, encoding: AudioEncoding, source_format: str, duration_seconds: Fraction | None
    ) -> None:
        """Add a stream to `output`. Samples before time zero, and from `duration_seconds` on, are discarded."""
        self._encoding = encoding
        options = {"mapping_family": "255"} if encoding.is_discrete else {}
        self.stream = cast(AudioStream, output.add_stream(encoding.encoder, encoding.sample_rate, options))
        context = self.stream.cctx
        context.layout, context.time_base = encoding.layout, Fraction(1, encoding.sample_rate)
        supported = context.codec.audio_formats or ()
        # A lossless encoder gets the source's depth, and a lossy one floats.
        preferred = ("flt", av.AudioFormat(source_format).packed.name)
        context.format = min(supported, key=lambda candidate: candidate.packed.name not in preferred)
        if encoding.encoder in ("aac", "libopus"):
            bit_rate_per_channel = min(_BIT_RATE_PER_CHANNEL, 4 * encoding.sample_rate)
            context.bit_rate = bit_rate_per_channel * context.layout.nb_channels
        self._format = context.format.packed  # type: ignore[union-attr]
        self._bytes_per_sample = self._format.bytes * context.layout.nb_channels
        self._end_position = None if duration_seconds is None else int(duration_seconds * encoding.sample_rate)
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._next_time: Fraction | None = None
        self._position = 0
        """The output index of the resampler's next sample."""
        self._written_position: int | None = None

    def encode_frame(self, frame: av.AudioFrame, time_seconds: Fraction) -> Iterator[Packet]:
        """`time_seconds` is the start of `frame` in the output."""
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if input_format != self._input_format or time_seconds != self._next_time:
            yield from self._resample(None)
            self._resampler = av.AudioResampler(self._format, self._encoding.layout, self._encoding.sample_rate)
            self._input_format, self._position = input_format, round(time_seconds * self._encoding.sample_rate)
        self._next_time, frame.pts = time_seconds + Fraction(frame.samples, frame.sample_rate), None
        yield from self._resample(frame)

    def flush(self) -> Iterator[Packet]:
        yield from self._resample(None)
        yield from self.stream.encode(None)

    def _resample(self, frame: av.AudioFrame | None) -> Iterator[Packet]:
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            position, self._position = self._position, self._position + resampled.samples
            start = max(position, self._written_position or 0)
            end = self._position if self._end_position is None else min(self._position, self._end_position)
            if start < end:
                yield from self._encode_silence(start)
                first, last = ((index - position) * self._bytes_per_sample for index in (start, end))
                yield from self._encode_samples(memoryview(resampled.planes[0])[first:last], start)

    def _encode_silence(self, end_position: int) -> Iterator[Packet]:
        """Fill a gap. A late start needs none, as the container stores the first timestamp."""
        silence = b"\x80" if self._format.name == "u8" else b"\0"
        while self._written_position is not None and self._written_position < end_position:
            count = min(end_position - self._written_position, self._encoding.sample_rate)
            yield from self._encode_samples(silence * (count * self._bytes_per_sample), self._written_position)

    def _encode_samples(self, data: bytes | memoryview, position: int) -> list[Packet]:
        count = len(data) // self._bytes_per_sample
        frame = av.AudioFrame(self._format, self._encoding.layout, count)
        memoryview(frame.planes[0])[: len(data)] = data
        frame.sample_rate, frame.pts = self._encoding.sample_rate, position
        frame.time_base = Fraction(1, self._encoding.sample_rate)
        self._written_position = position + count
        return self.stream.encode(frame)
