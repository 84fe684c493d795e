"""`streamvem devices`."""

import json
from typing import Annotated

import typer


def devices(as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False) -> None:
    """List the sound devices. Give a name, or part of one, to `serve --device` or `--play`."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from streamvem.audio.devices import list_devices

    found = list_devices()
    if as_json:
        return print(json.dumps([device.model_dump() for device in found], indent=2))
    if not found:
        return print("No sound devices. Plug one in, or try `streamvem demo`, which needs none.")
    table = Table(Column("Name", overflow="fold"), "Inputs", "Outputs", "Rate", "Through", "", box=None)
    for device in found:
        counts = (device.input_channels, device.output_channels)
        table.add_row(
            Text(device.name),
            *("-" if not count else "any" if device.is_plugin else str(count) for count in counts),
            "any" if device.is_plugin else str(device.sample_rate),
            device.host_api,
            "default input" if device.default_input else "",
        )
    return Console().print(table)
