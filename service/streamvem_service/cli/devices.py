"""`streamvem devices`."""

import json
from typing import Annotated

import typer

from streamvem.spatial.presets import PRESETS, presets_named_like


def devices(
    presets: Annotated[bool, typer.Option("--presets", help="List the arrays that `--array` takes instead.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List the sound devices. Give a name, or part of one, to `serve --device` or `--play`."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from streamvem.audio.devices import list_devices

    if presets:
        return _show_presets(as_json)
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
            ", ".join([*["default input"] * device.default_input, *presets_named_like(device.name)]),
        )
    return Console().print(table)


def _show_presets(as_json: bool) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    if as_json:
        fields = "title", "channels", "microphones", "sample_rate", "geometry"
        listed = [{"name": name} | {key: getattr(each, key) for key in fields} for name, each in PRESETS.items()]
        return print(json.dumps(listed, indent=2))
    table = Table(Column("Preset", no_wrap=True), "Array", "Channels", "Raw", "Rate", box=None)
    for name, preset in PRESETS.items():
        raw = f"{preset.microphones[0]}-{preset.microphones[-1]}"
        table.add_row(name, preset.title, str(preset.channels), raw, str(preset.sample_rate))
    return Console().print(table, "They follow published layouts, and were not tried on hardware.")
