"""What the commands that turn one file into another share."""

import atexit
import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from streamvem_service.cli.terminal import printable, progress_bars

if TYPE_CHECKING:
    from streamvem.audio.files import AudioReader, FileFormat

_COLLECT_AFTER_OBJECTS = 500_000

# Gets the length of each step, and of the recording if that is known.
Show = Callable[[int, int | None], None]
Formats = Literal["wav", "flac", "ogg", "opus", "mp3", "m4a"]

Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="IN...", readable=False, help="Recordings with one channel for each microphone, folders, or globs."
    ),
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, max=256, help="Recordings to work on at once.")]
Source = Annotated[Path, typer.Argument(metavar="IN", help="A recording with one channel for each microphone.")]
Target = Annotated[Path, typer.Argument(metavar="OUT", help="The result: .wav, .flac, .ogg, .opus, .mp3 or .m4a.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that exist.")]
OutputEncoding = Annotated[
    Literal["pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"] | None,
    typer.Option(metavar="pcm_{s16,s24,s32,f32}le", help="For WAV and FLAC. Unset, it keeps the input's precision."),
]


class ResultExistsError(ValueError):
    """A result is there already, and replacing it was not asked for."""


@dataclass(frozen=True)
class FileJob:
    """An open input, the output that is being made, and a way to show progress in samples."""

    reader: "AudioReader"
    target: IO[bytes]
    file_format: "FileFormat"
    advance: Callable[[int], None]


def collect_rarely() -> None:
    """Collecting the objects that Numba makes as it loads, and again at exit, is a third of a short file's time."""
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    atexit.register(gc.freeze)


@contextmanager
def progress_of(source: Path) -> Iterator[Show]:
    """For a command with one job. From its first step on, a progress bar shows on a terminal."""
    from rich.markup import escape

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the partial file is removed.
    progress = progress_bars()
    task = progress.add_task(escape(printable(source.name)), total=None)

    def show(samples: int, total: int | None) -> None:
        progress.start()
        progress.update(task, advance=samples, total=total)

    try:
        yield show
        progress.update(task, total=1, completed=1)
    finally:
        progress.stop()


@contextmanager
def file_job(source: Path, target: Path, overwrite: bool) -> Iterator[FileJob]:
    """A command's only job."""
    with progress_of(source) as show, opened(source, target, overwrite, show) as job:
        yield job


@contextmanager
def opened(source: Path, target: Path, overwrite: bool, show: Show) -> Iterator[FileJob]:
    """A job for any thread. The output appears only if it succeeds."""
    from streamvem.audio.files import atomic_file, format_of, open_audio

    file_format = format_of(target)
    with open_audio(source) as reader:
        check_target(source, target, overwrite)
        with atomic_file(target) as file:
            show(0, reader.expected_samples)
            yield FileJob(reader, file, file_format, lambda samples: show(samples, reader.expected_samples))
            check_target(source, target, overwrite)  # A long job gives others time to make one.


def check_target(source: Path, target: Path, overwrite: bool) -> None:
    if not target.exists():
        return
    if target.samefile(source):
        raise ValueError(f"{target} is the input, which is never replaced. Choose another name for the result.")
    if not target.is_file():
        raise ValueError(f"{target} is not an ordinary file. Give the name of a file for the result.")
    if not overwrite:
        raise ResultExistsError(f"{target} exists. Add --overwrite to replace it, or choose another name.")
