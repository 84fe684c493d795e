import io
from types import SimpleNamespace

import numpy as np
import pytest

from streamvem.audio import device_stream
from streamvem.audio.device_stream import Device
from streamvem.audio.devices import DeviceInfo, select_device
from streamvem.audio.errors import DeviceError, DeviceNotFoundError
from streamvem.audio.microphone import Microphone, MicrophoneFeed
from streamvem.audio.portaudio import CaptureBuffer


def card(name, channels=4, rate=48000):
    return DeviceInfo(name=name, host_api="ALSA", input_channels=channels, output_channels=0, sample_rate=rate)


@pytest.fixture
def cards(monkeypatch):
    """The sound cards that are plugged in. A stream's `helper` is the arguments that it was opened with."""
    plugged = []
    monkeypatch.setattr(device_stream, "list_devices", lambda: plugged)
    monkeypatch.setattr(device_stream, "HelperProcess", lambda *_, **arguments: arguments)
    return plugged


def test_a_whole_name_beats_part_of_one():
    devices = [card("mic 2"), card("mic"), card("speaker", 0)]
    assert select_device(devices, "mic", "input").name == "mic"
    assert select_device(devices, "C 2", "input").name == "mic 2"
    with pytest.raises(DeviceError, match="several"):
        select_device(devices, "mi", "input")
    with pytest.raises(DeviceNotFoundError, match="one of 'mic 2', 'mic'"):
        select_device(devices, "speaker", "input")


def test_a_card_is_opened_in_its_own_format_and_found_again_under_a_new_number(cards):
    device = Device("array", "input")
    cards[:] = [card("USB Array (hw:1,0)", 6)]
    opened = device.open(channels=2).helper
    assert (opened["channels"], opened["sample_rate"]) == (6, 48000)
    cards[:] = [card("USB Array Pro (hw:1,0)")]
    with pytest.raises(DeviceNotFoundError):
        device.open()
    cards.append(card("USB Array (hw:2,0)"))
    assert device.open().helper["name"] == "USB Array (hw:2,0)"


def test_a_twin_is_not_taken_for_the_card_that_was_unplugged(cards):
    device = Device("hw:1", "input")
    cards[:] = [card("USB Array (hw:1,0)"), card("USB Array (hw:2,0)")]
    device.open()
    del cards[0]
    with pytest.raises(DeviceNotFoundError):
        device.open()


def test_overflows_and_a_full_buffer_are_counted_as_drops():
    buffer = CaptureBuffer()

    def put(value, overflowed=False):
        buffer.put(np.full(160, value, "<f4").tobytes(), 160, overflowed)

    put(0)
    put(1, overflowed=True)
    records = [buffer.take(), buffer.take()]
    for value in range(2, 62):
        put(value)
    pipe = io.BytesIO(b"".join([*records, buffer.take()]))
    stream = SimpleNamespace(helper=SimpleNamespace(stdout=pipe), channels=1, sample_rate=16000, stopped=False)
    blocks = MicrophoneFeed(stream, 1).blocks()
    heard = [next(blocks) for _ in range(3)]
    assert [(block.audio[0, 0], block.dropped) for block in heard] == [(0, 0), (1, 160), (12, 1600)]
    with pytest.raises(DeviceError, match="unplugged"):
        next(blocks)


@pytest.mark.parametrize(
    ("positions", "remixed"), [("aux0,aux1,aux2", True), ("left,right,rear-left", True), ("left,right,aux0", False)]
)
def test_a_source_that_the_server_would_remix_gets_a_warning(sound_server, caplog, positions, remixed):
    layout = "channels=3", f"channel_map={positions}", "norewinds=1"
    sound_server.pactl("load-module", "module-null-sink", "sink_name=odd", *layout)
    Microphone("odd.monitor").open().close()
    assert ("mixes or silences" in caplog.text) == remixed
