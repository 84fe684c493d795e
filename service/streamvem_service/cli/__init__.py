"""The `streamvem` command. Each command is a module, which imports what is slow only when it runs."""

import logging
import sys
from typing import Annotated

import typer

import streamvem_service.cli.blas  # noqa: F401
from streamvem_service.cli import demo, devices, doctor, enhance, enrol, evaluate, paper, separate, serve, stream, train
from streamvem_service.cli.terminal import cause

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(enhance.enhance)
app.command()(separate.separate)
app.command()(stream.stream)
app.command()(enrol.enrol)
app.command()(evaluate.evaluate)
app.command()(paper.paper)
app.command()(paper.paper_separation)
app.command()(devices.devices)
app.command()(doctor.doctor)
app.command()(train.train)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamvem {version('streamvem')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Log only warnings and errors.")] = False,
) -> None:
    """Real-time speech enhancement for microphone arrays. Start with `streamvem demo`."""
    logging.basicConfig(
        level=logging.WARNING if quiet else logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
    )


def main() -> None:
    """Runs a command. Bad input ends in one line and status 1, never in a traceback."""
    try:
        app()
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {cause(error)}")
