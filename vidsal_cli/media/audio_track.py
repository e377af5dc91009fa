"""One audio stream of the output: copied if the copy is exact, and encoded otherwise."""

from collections.abc import Iterator
from fractions import Fraction
from io import BytesIO

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer

from vidsal_cli.media.audio_decoder import AudioDecoder
from vidsal_cli.media.audio_encoder import AudioEncoder, select_audio_encoding
from vidsal_cli.media.containers import Container
from vidsal_cli.media.demuxer import Packet, shift_packet

_FALLBACK_FORMAT = ("stereo", 48000)


class AudioTrack:
    def __init__(
        self,
        output: OutputContainer,
        container: Container,
        decoder: AudioDecoder,
        scan: AudioDecoder | None,
        origin_seconds: Fraction,
        allow_copy: bool,
    ) -> None:
        """Add a stream to `output`, whose time zero is `origin_seconds` on the source's clock.

        `scan` has already decoded the whole stream. It is None for standard input, where only the header is known.
        """
        self._decoder, self._origin, self._is_scanned = decoder, origin_seconds, scan is not None
        self.statistics = scan or decoder
        self.source, context = decoder.stream, decoder.stream.cctx
        header_format = context.layout.name, context.sample_rate
        has_header = context.layout.nb_channels and context.sample_rate
        formats = list(scan.formats) if scan else [header_format if has_header else _FALLBACK_FORMAT]
        self.sample_rate = min(rate for _, rate in formats)
        self.is_discrete = False
        self._encoder = None
        matches_header = len(formats) == 1 and (
            (av.AudioLayout(formats[0][0]).nb_channels, formats[0][1]) == (context.channels, context.sample_rate)
        )
        if allow_copy and self.statistics.is_copyable and matches_header and _can_store(container, decoder):
            self.stream = output.add_stream_from_template(self.source, opaque=True)
            # Matroska hides the priming samples by this field, where MP4 uses their negative timestamps.
            self.stream.cctx.initial_padding = context.initial_padding or self.statistics.priming_sample_count
        else:
            encoding = select_audio_encoding(decoder.codec_name, formats, container)
            duration = None if decoder.end_seconds is None else decoder.end_seconds - origin_seconds
            source_format = context.format.name if context.format else "flt"
            self._encoder = AudioEncoder(output, encoding, source_format, duration)
            self.stream, self.is_discrete = self._encoder.stream, encoding.is_discrete

    def convert_packet(self, packet: Packet) -> Iterator[Packet]:
        """Yield the output packets for one packet of the source."""
        if self._encoder or not self._is_scanned:
            for frame, time in self._decoder.decode_packet(packet):
                if self._encoder:
                    yield from self._encoder.encode_frame(frame, time - self._origin)
        if not self._encoder:
            shift_packet(packet, -self._origin)
            packet.stream = self.stream
            yield packet

    def flush(self) -> Iterator[Packet]:
        if self._encoder:
            yield from self._encoder.flush()


def _can_store(container: Container, decoder: AudioDecoder) -> bool:
    """The muxer itself decides on the parameters: MP4, for example, rejects MP3 below 16 kHz."""
    if decoder.codec_name not in container.audio_codecs:
        return False
    source: AudioStream = decoder.stream
    try:
        with av.open(BytesIO(), "w", container.muxer) as trial:
            trial.add_stream_from_template(source, opaque=True)
            trial.start_encoding()
    except av.FFmpegError, ValueError:
        return False
    return True
