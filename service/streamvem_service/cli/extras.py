"""Commands whose libraries are optional."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a missing import into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        fix = f'in a clone of streamvem, run: pip install ".[{extra}]"'
        raise ValueError(f"this command needs {error.name}, which is not installed; {fix}") from error
