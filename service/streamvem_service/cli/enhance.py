"""`streamvem enhance`."""

from streamvem import Settings
from streamvem_service.cli.file_job import OutputEncoding, Overwrite, Source, Target, file_job
from streamvem_service.cli.model_options import model_options


@model_options
def enhance(
    source: Source, target: Target, settings: Settings, overwrite: Overwrite = False, encoding: OutputEncoding = None
) -> None:
    """Enhance a recording. The result is mono, with the same rate and length."""
    with file_job(source, target, overwrite) as job:
        from streamvem_service.enhance_file import enhance_file

        enhance_file(job.reader, job.target, job.file_format, encoding, settings, job.advance)
