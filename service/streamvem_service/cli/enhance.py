"""`streamvem enhance`."""

import atexit
import gc

from streamvem import Settings
from streamvem_service.cli.file_job import OutputEncoding, Overwrite, Source, Target, file_job
from streamvem_service.cli.model_options import model_options

_COLLECT_AFTER_OBJECTS = 500_000


@model_options
def enhance(
    source: Source, target: Target, settings: Settings, overwrite: Overwrite = False, encoding: OutputEncoding = None
) -> None:
    """Enhance a recording. The result is mono, with the same rate and length."""
    # Collecting the objects that Numba makes as it loads, and again at exit, is a third of the time for a short file.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    atexit.register(gc.freeze)
    with file_job(source, target, overwrite) as job:
        from streamvem_service.enhance_file import enhance_file

        enhance_file(job.reader, job.target, job.file_format, encoding, settings, job.advance)
