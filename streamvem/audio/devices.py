"""Listing sound devices, and choosing one by name."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from streamvem.audio import pulse
from streamvem.audio.errors import DeviceError, DeviceNotFoundError
from streamvem.audio.helper_process import HelperProcess

Direction = Literal["input", "output"]

SOUND_SERVER = "sound server"
_CARD_NUMBER = re.compile(r" \(hw:\d+,\d+\)$")


class Format(NamedTuple):
    channels: int
    sample_rate: int


class DeviceInfo(BaseModel):
    """A device that can be opened by name."""

    name: str
    host_api: str = Field(description="What drives it: ALSA, JACK, Core Audio, a sound server and so on.")
    input_channels: int = Field(description="0 for a device that only plays.")
    output_channels: int = Field(description="0 for a device that only records.")
    sample_rate: int = Field(description="The rate that it prefers.")
    default_input: bool = False

    def channels(self, direction: Direction) -> int:
        """How many channels it claims in that direction."""
        return self.input_channels if direction == "input" else self.output_channels

    @property
    def is_card(self) -> bool:
        """Whether it is an ALSA sound card, with no software in between."""
        return self.name != self.lasting_name

    @property
    def is_plugin(self) -> bool:
        """Whether it is an ALSA plug-in that accepts any channel count, so that its claim means nothing."""
        return self.host_api == "ALSA" and not self.is_card and max(self.input_channels, self.output_channels) >= 32

    @property
    def lasting_name(self) -> str:
        """Its name without the card number, which changes when it is plugged in again."""
        return _CARD_NUMBER.sub("", self.name)


def list_devices() -> list[DeviceInfo]:
    """PortAudio's devices as they are now, then the sources and sinks of PulseAudio or PipeWire."""
    helper = HelperProcess("list")
    helper.close()
    devices = [DeviceInfo(**device) for device in helper.reply["devices"]]
    if any(device.name == pulse.ALSA_DEVICE for device in devices):
        devices += [
            DeviceInfo(
                name=endpoint.name,
                host_api=SOUND_SERVER,
                input_channels=endpoint.channels if kind == "source" else 0,
                output_channels=endpoint.channels if kind == "sink" else 0,
                sample_rate=endpoint.sample_rate,
            )
            for kind in pulse.KINDS
            for endpoint in pulse.endpoints(kind)
        ]
    return devices


def select_device(
    devices: Sequence[DeviceInfo], name: str | None, direction: Direction, *, exact: bool = False
) -> DeviceInfo:
    """The device with that name or, unless `exact`, the only one whose name contains it. None is the default input."""
    usable = [device for device in devices if device.channels(direction)]
    if name is None:
        matches = [device for device in usable if device.default_input]
    else:
        matches = [device for device in usable if name in (device.name, device.lasting_name)]
        if not matches and not exact:
            matches = [device for device in usable if name.casefold() in device.name.casefold()]
    if not matches:
        wanted = f"default {direction} device" if name is None else f"{direction} device named {name!r}"
        choices = f"Choose one of {_names(usable)}." if usable else "Plug one in."
        raise DeviceNotFoundError(f"There is no {wanted}. {choices}")
    if len({device.name for device in matches}) > 1:
        raise DeviceError(f"{name!r} matches several devices. Give the whole name of one of {_names(matches)}.")
    return matches[0]


def _names(devices: Sequence[DeviceInfo]) -> str:
    return ", ".join(repr(device.name) for device in devices)
