import io
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from streamvem.audio import device_stream
from streamvem.audio.device_stream import Device
from streamvem.audio.devices import DeviceInfo, Format, select_device
from streamvem.audio.errors import DeviceError, DeviceNotFoundError
from streamvem.audio.microphone import Microphone, MicrophoneFeed
from streamvem.audio.portaudio import BLOCK_HEADER, CaptureBuffer
from tests.harness.sound_server import POSITIONS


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


@pytest.mark.parametrize(("stall_s", "lost_s"), [(0.3, 0), (2, 1.5)])
def test_a_backlog_is_worked_off_if_short_and_dropped_if_long(monkeypatch, stall_s, lost_s):
    now = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("streamvem.audio.microphone.time", now)
    records = [BLOCK_HEADER.pack(160 * n, n / 100, 0) + np.full(160, n, "<f4").tobytes() for n in range(300)]
    pipe = io.BytesIO(b"".join(records))
    stream = SimpleNamespace(helper=SimpleNamespace(stdout=pipe), channels=1, sample_rate=16000, stopped=False)
    blocks = MicrophoneFeed(stream, 1).blocks()
    next(blocks)
    now.monotonic = lambda: stall_s + 0.005
    block = next(blocks)
    assert (block.dropped, block.audio[0, 0]) == (16000 * lost_s, 100 * lost_s + 1)


def test_a_card_is_asked_for_its_known_format_and_gets_its_own_if_it_refuses(cards, monkeypatch):
    def only_48_khz(*_, **arguments):
        if arguments["sample_rate"] != 48000:
            raise DeviceError("Invalid sample rate")
        return arguments

    def opened():
        stream = Device("array", "input").open(known_format=lambda _: Format(6, 16000))
        return stream.helper["channels"], stream.helper["sample_rate"]

    cards[:] = [card("USB Array (hw:1,0)", 8)]
    assert opened() == (6, 16000)
    monkeypatch.setattr(device_stream, "HelperProcess", only_48_khz)
    assert opened() == (8, 48000)


@pytest.mark.parametrize(
    "positions", ["aux0,aux1,aux2", ",".join(POSITIONS[:7])], ids=["PortAudio gets zeros", "PortAudio gets a mix"]
)
def test_a_source_that_the_server_would_remix_arrives_bit_for_bit(sound_server, tmp_path, positions):
    channels = positions.count(",") + 1
    sent = np.random.default_rng(0).integers(1, 9999, (48000, channels), np.int16)
    soundfile.write(tmp_path / "in.wav", sent, 16000)
    sound_server.plug("odd", positions)
    with closing(Microphone("odd.monitor").open()) as feed, sound_server.playing("odd", tmp_path / "in.wav"):
        blocks = (block.audio for block in islice(feed.blocks(), 1000))
        heard = next(audio for audio in blocks if audio.all()) * 32768
    start = np.flatnonzero((sent == heard[0]).all(axis=1))[0]
    np.testing.assert_array_equal(heard, sent[start : start + len(heard)])
