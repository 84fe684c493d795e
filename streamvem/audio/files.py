"""Reading and writing audio files, block by block, through PyAV."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, cast, get_args

import av
import numpy as np

from streamvem.dsp import pcm
from streamvem.dsp.pcm import Encoding, Samples
from streamvem.dsp.resample import resample

FileFormat = Literal["wav", "flac", "ogg", "opus", "mp3", "m4a"]
PathLike = str | os.PathLike[str]

# The container and codec of each compressed format.
_CODECS = {
    "flac": ("flac", "flac"),
    "ogg": ("ogg", "libopus"),
    "opus": ("ogg", "libopus"),
    "mp3": ("mp3", "libmp3lame"),
    "m4a": ("ipod", "aac"),
}
# FLAC must name a loudspeaker for each channel. The usual layouts have a subwoofer, which players filter or drop.
_FLAC_LAYOUTS = {3: "3.0", 6: "6.0", 7: "7.0", 8: "octagonal"}
_BLOCK_VALUES = 2**18
_LOSSY_BIT_RATE = 96_000


class AudioFileError(ValueError):
    """A file that cannot be read or written as audio."""


class AudioReader:
    """An open recording. Get one from `open_audio`."""

    def __init__(self, container: av.container.InputContainer, name: str) -> None:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise AudioFileError(f"{name} has no audio track that can be decoded. Convert it to WAV or FLAC.")
        self.name = name
        self._container = container
        self._stream = container.streams.audio[0]
        self.sample_rate: int = self._stream.rate
        self.channels: int = self._stream.channels
        if not self.sample_rate or not self.channels:
            raise AudioFileError(f"{name} is not audio, or its header is damaged: it gives no rate or channel count.")

    @property
    def expected_samples(self) -> int | None:
        """The length that the header gives, if it does. Some formats only estimate it."""
        duration = self._container.duration
        return round(duration * self.sample_rate / av.time_base) if duration else None

    @property
    def encoding(self) -> Encoding:
        """The PCM encoding that keeps this file's precision."""
        if self._stream.codec_context.name.startswith("pcm_f"):
            return "pcm_f32le"
        return "pcm_s24le" if self._stream.format.name.startswith(("s32", "s64")) else "pcm_s16le"

    def blocks(self, samples: int | None = None) -> Iterator[Samples]:
        """The audio in blocks shaped (samples, channels), of which the last may be shorter."""
        to_float = av.AudioResampler(format="flt", frame_size=samples or _BLOCK_VALUES // self.channels, threads=1)
        position = 0
        try:
            for decoded in self._frames():
                position += decoded.samples if decoded else 0
                for frame in to_float.resample(decoded):
                    yield cast(Samples, frame.to_ndarray()).reshape(-1, self.channels)
        except (av.FFmpegError, ValueError) as error:
            raise AudioFileError(
                f"{self.name} is damaged after {position / self.sample_rate:.1f} s: {_cause(error)}. "
                "Copy it again, or cut off the damaged part."
            ) from error

    def _frames(self) -> Iterator[av.AudioFrame | None]:
        for frame in self._container.decode(self._stream):
            if (frame.sample_rate, frame.layout.nb_channels) != (self.sample_rate, self.channels):
                raise ValueError("its rate or channel count changes")
            yield frame
        yield None


@contextmanager
def open_audio(source: PathLike | IO[bytes], name: str | None = None) -> Iterator[AudioReader]:
    """Opens a path or a binary file. `name` is what error messages call it."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            name = name or os.fspath(source)
            source = stack.enter_context(Path(source).open("rb"))
        name = name or "The file"
        try:
            # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
            container = av.open(source, "r", options={"protocol_whitelist": "none"}, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise AudioFileError(
                f"{name} cannot be read as audio: {_cause(error)}. Use a format such as WAV, FLAC, Ogg, MP3 or M4A."
            ) from error
        yield AudioReader(stack.enter_context(container), name)


def read(path: PathLike | IO[bytes], sample_rate: int | None = None) -> tuple[Samples, int]:
    """A whole recording shaped (samples, channels), and its rate. With `sample_rate`, it is converted to that."""
    with open_audio(path) as reader:
        audio = np.concatenate([np.empty((0, reader.channels), np.float32), *reader.blocks()])
    sample_rate = sample_rate or reader.sample_rate
    return resample(audio, reader.sample_rate, sample_rate), sample_rate


class AudioWriter:
    """Writes audio to a binary file as it comes. Overload saturates, except in float WAV, which holds it."""

    def __init__(
        self,
        file: IO[bytes],
        file_format: FileFormat,
        sample_rate: int,
        channels: int = 1,
        encoding: Encoding = "pcm_s16le",
    ) -> None:
        container, codec = _CODECS.get(file_format, ("wav", encoding))
        rates = av.Codec(codec, "w").audio_rates or [sample_rate]
        stored_rate = min((rate for rate in rates if rate >= sample_rate), default=max(rates))
        # A WAV's header says "length unknown" until it is closed, so what was flushed is readable after a crash.
        options = {"rf64": "auto", "flush_packets": "1"} if container == "wav" else {}
        self._container = av.open(file, "w", format=container, options=options)
        self._layout = f"{channels}c" if channels <= 2 or file_format == "flac" else f"{channels}C"
        if file_format == "flac":
            self._layout = _FLAC_LAYOUTS.get(channels, self._layout)
        self._stream = cast(av.AudioStream, self._container.add_stream(codec, rate=stored_rate, layout=self._layout))
        self._sample_rate = sample_rate
        self._encoding = encoding
        self._position = 0
        if file_format == "flac":
            self._encoding = "pcm_s16le" if encoding == "pcm_s16le" else "pcm_s24le"
            self._stream.format = "s16" if encoding == "pcm_s16le" else "s32"
        elif file_format != "wav":
            self._stream.bit_rate = channels * min(_LOSSY_BIT_RATE, 4 * stored_rate)
        self._container.start_encoding()

    def write(self, audio: Samples) -> None:
        """Appends audio shaped (samples,) or (samples, channels)."""
        if not len(audio):
            return
        values = np.ascontiguousarray(audio, np.float32).reshape(1, -1)
        if self._encoding == "pcm_f32le":
            frame = av.AudioFrame.from_ndarray(values, "flt", self._layout)
        elif self._encoding == "pcm_s16le":
            frame = av.AudioFrame.from_ndarray(pcm.quantise(values, 16).astype(np.int16), "s16", self._layout)
        else:
            bits = 8 * pcm.SAMPLE_BYTES[self._encoding]
            frame = av.AudioFrame.from_ndarray(pcm.quantise(values, bits) << (32 - bits), "s32", self._layout)
        frame.sample_rate = self._sample_rate
        frame.pts = self._position
        self._position += len(audio)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Completes the file. The binary file itself stays open."""
        with self._container:
            self._container.mux(self._stream.encode(None))


def format_of(path: PathLike) -> FileFormat:
    """The format that a file's name asks for."""
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in get_args(FileFormat):
        raise AudioFileError(f"Cannot write {path}: its name must end in .{', .'.join(get_args(FileFormat))}.")
    return cast(FileFormat, extension)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that appears at `path` only once it is complete. Until then, what was there is untouched."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise AudioFileError(f"Cannot write {path}: its folder does not exist. Make it first.")
    partial = target.with_name(f"{_partial_prefix(target)}-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Clears up after writers of these files that were killed. Each folder is listed once."""
    complete = {path.parent / _partial_prefix(path) for path in paths if path.is_file()}
    for folder in {path.parent for path in complete}:
        for partial in folder.glob(".*-*.partial"):
            if folder / partial.name.partition("-")[0] in complete:
                with suppress(OSError):
                    partial.unlink()


def _partial_prefix(target: Path) -> str:
    """Tells whose partial file it is, however long that name."""
    return "." + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]


def write(path: PathLike, audio: Samples, sample_rate: int, encoding: Encoding = "pcm_s16le") -> None:
    """Writes a whole recording atomically, in the format that the name asks for."""
    with atomic_file(path) as file:
        writer = AudioWriter(file, format_of(path), sample_rate, 1 if audio.ndim == 1 else audio.shape[1], encoding)
        writer.write(audio)
        writer.close()


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)
