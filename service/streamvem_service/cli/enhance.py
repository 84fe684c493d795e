"""`streamvem enhance`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamvem import Settings
from streamvem_service.cli.file_job import (
    Formats,
    Jobs,
    OutputEncoding,
    Overwrite,
    Show,
    Sources,
    collect_rarely,
    opened,
    progress_of,
)
from streamvem_service.cli.folders import check_is_folder, is_many, plan, renamed
from streamvem_service.cli.model_options import model_options
from streamvem_service.cli.shards import ShardOption

Out = Annotated[
    str, typer.Argument(metavar="OUT", help="The result (.wav, .flac, .ogg, .opus, .mp3 or .m4a), or a folder of them.")
]
Format = Annotated[
    Formats | None,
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
    jobs: Jobs = 1,
    shard: ShardOption = None,
) -> None:
    """Enhance a recording, or folders of them. Each result is mono, with the same rate and length."""
    collect_rarely()

    def work(source: Path, target: Path, show: Show) -> None:
        with opened(source, target, overwrite, show) as job:
            from streamvem_service.enhance_file import enhance_file

            enhance_file(job.reader, job.target, job.file_format, encoding, settings, job.advance)

    def work_in_folder(source: Path, target: Path, show: Show) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        work(source, target, show)

    target = Path(out)
    if shard or target.is_dir() or out.endswith(("/", os.sep)) or len(sources) > 1 or is_many(sources[0]):
        from streamvem_service.cli.folder_job import run_all

        check_is_folder(target)
        targets = plan(sources, target, partial(renamed, file_format=file_format), shard)
        return run_all(targets, work_in_folder, jobs, overwrite)
    if file_format and target.suffix.lower() != f".{file_format}":
        raise ValueError(f"--format is for folders. For one result, end its name in .{file_format}.")
    with progress_of(sources[0]) as show:
        return work(sources[0], target, show)
