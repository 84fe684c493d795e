"""`streamvem enhance`."""

import atexit
import gc
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from streamvem import Settings
from streamvem_service.cli.file_job import FileJob, OutputEncoding, Overwrite, file_job
from streamvem_service.cli.folders import AUDIO_SUFFIXES, is_many, plan
from streamvem_service.cli.model_options import model_options

_COLLECT_AFTER_OBJECTS = 500_000

Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="IN...", readable=False, help="Recordings with one channel for each microphone, folders, or globs."
    ),
]
Out = Annotated[
    str, typer.Argument(metavar="OUT", help="The result (.wav, .flac, .ogg, .opus, .mp3 or .m4a), or a folder of them.")
]
Format = Annotated[
    Literal["wav", "flac", "ogg", "opus", "mp3", "m4a"] | None,
    typer.Option("--format", help="Of the results in a folder. Unset, FLAC stays FLAC and the rest becomes WAV."),
]


@model_options
def enhance(
    sources: Sources,
    out: Out,
    settings: Settings,
    overwrite: Overwrite = False,
    encoding: OutputEncoding = None,
    file_format: Format = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, max=256, help="Files to enhance at once.")] = 1,
) -> None:
    """Enhance a recording, or folders of them. Each result is mono, with the same rate and length."""
    # Collecting the objects that Numba makes as it loads, and again at exit, is a third of the time for a short file.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    atexit.register(gc.freeze)

    def work(job: FileJob) -> None:
        from streamvem_service.enhance_file import enhance_file

        enhance_file(job.reader, job.target, job.file_format, encoding, settings, job.advance)

    target = Path(out)
    if target.is_dir() or out.endswith(("/", os.sep)) or len(sources) > 1 or is_many(sources[0]):
        from streamvem_service.cli.folder_job import run_all

        if not target.is_dir() and (target.exists() or target.suffix.lower() in AUDIO_SUFFIXES):
            raise ValueError(f"{target} names a file, but several results need a folder. End the command with one.")
        return run_all(plan(sources, target, file_format), work, jobs, overwrite)
    if file_format and target.suffix.lower() != f".{file_format}":
        raise ValueError(f"--format is for folders. For one result, end its name in .{file_format}.")
    with file_job(sources[0], target, overwrite) as job:
        return work(job)
