"""What the client carries to another replica: playback that has yet to sound, and who is speaking."""

from itertools import repeat, takewhile

import numpy as np
import pytest

from streamvem.events import SpeechEvent
from streamvem_service.client.backlog import Backlog
from streamvem_service.client.events import Events
from streamvem_service.protocol.messages import Play, parse_request
from tests.harness.directions import track_event

RATE = 16000
COUNTER = np.arange(5 * 8000, dtype="<f4")


def sent_again(stop_after_s=None):
    """Of 5 s of playback handed over at 1 s, in a stream of 6 s whose first 3 s are forgotten."""
    backlog, first, second = Backlog(RATE), object(), object()
    backlog.restart(first)
    puts = [("audio", b"heard", RATE)] * 6
    if stop_after_s:
        puts.insert(stop_after_s, ("stop_playing", '{"type": "stop_playing"}'))
    plays = [
        Play(type="play", audio=part.tobytes(), sample_rate=8000, encoding="pcm_f32le") for part in np.split(COUNTER, 4)
    ]
    puts[1:1] = [("play", play) for play in plays]
    for put in puts:
        backlog.put(*put)
        backlog.take(first)
    backlog.forget_before(3 * RATE + 1)
    assert backlog.restart(second) == 3 * RATE
    before_audio = takewhile(lambda message: isinstance(message, str), map(backlog.take, repeat(second)))
    return np.frombuffer(b"".join(parse_request(text).audio for text in before_audio), "<f4")


def test_playback_from_before_the_history_goes_on_from_the_right_sample():
    np.testing.assert_array_equal(sent_again(), COUNTER[2 * 8000 :])


def test_playback_that_was_dropped_is_not_sent_again():
    assert not len(sent_again(stop_after_s=2))


def events(*samples):
    """Starts are positive, and ends negative."""
    return [SpeechEvent(type="speech_start" if at > 0 else "speech_end", sample=abs(at)) for at in samples]


@pytest.mark.parametrize(
    ("old", "replayed", "later", "told"),
    [
        ((10, -20, 50), (11, -21, 51), (-150,), (10, -20, 50, -150)),
        ((50, -100), (51,), (-150,), (50, -100, 100, -150)),
        ((50,), (51, -60), (), (50, -60)),
        ((50,), (), (120,), (50, -100, 120)),
        ((), (95,), (-150,), (95, -150)),
    ],
    ids=["a crash", "a drain ends the speech", "it ended unseen", "the new one missed it", "it began unseen"],
)
def test_each_turn_is_told_once(old, replayed, later, told):
    stream = Events()
    for event in events(*old):
        stream.tell(event)
    stream.take_over(events(*replayed), 100)
    for event in events(*later):
        stream.tell(event)
    assert stream.take() == events(*told)


def test_a_track_goes_on_at_its_place_and_no_id_comes_again():
    stream = Events()
    for number, azimuth in ((1, 40), (2, 200)):
        stream.tell(track_event("start", number, azimuth))
    stream.take()
    stream.take_over([track_event("start", 1, 195), track_event("start", 2, 300)], 100)
    stream.tell(track_event("end", 1, 195))
    told = [(event.type, event.track) for event in stream.take()]
    assert told == [("track_end", 1), ("track_update", 2), ("track_start", 4), ("track_end", 2)]


def test_short_blocks_that_wait_go_in_one_message_but_never_past_a_request():
    backlog, writer = Backlog(RATE), object()
    backlog.restart(writer)
    for message in (b"a", b"b", "update", b"c", bytes(20000), b"d"):
        backlog.put("audio" if isinstance(message, bytes) else message, message, isinstance(message, bytes))
    assert [backlog.take(writer) for _ in range(5)] == [b"ab", "update", b"c", bytes(20000), b"d"]
