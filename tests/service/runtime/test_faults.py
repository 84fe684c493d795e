import select
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import soundfile
from websockets.frames import Frame, Opcode

from streamvem import enhance
from streamvem_service.client import Listener, RemoteEnhancer
from tests.harness.audio import SAME, collect
from tests.harness.server import Server
from tests.harness.sockets import receive_all, receive_until, send_json
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.slow

ARRAY = "/v1/enhance?sample_rate=16000&channels=8"
MONO = "/v1/enhance?sample_rate=16000&channels=1"


def bare_socket(server, path):
    """A websocket past its handshake, on which a test writes the frames itself."""
    connection = socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60)
    headers = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nHost: localhost\r\n"
    connection.sendall(f"GET {path} HTTP/1.1\r\n{headers}Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode())
    seen = b""
    while b'"ready"' not in seen:
        seen += connection.recv(4096) or pytest.fail(f"refused: {seen}")
    return connection


def misbehave(server):
    frame = Frame(Opcode.BINARY, bytes(64000)).serialize(mask=True)
    for path, data in ((ARRAY, frame + frame[:999]), (ARRAY, b"\xff" * 50), ("/v1/listen", frame[:5])):
        for reset in (False, True):
            with bare_socket(server, path) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
                connection.sendall(data)
    with server.socket(ARRAY) as stream:
        stream.send("nonsense")
        receive_all(stream)
    with server.http.stream("GET", "/v1/listen.wav"):
        pass
    wait_for(lambda: (server.status()["streams"], server.status()["listeners"]) == (1, 0))


def test_broken_clients_touch_no_other_stream_and_leave_nothing_behind(demo_server, demo_scene):
    process, levels = psutil.Process(demo_server.process.pid), []
    demo_server.wait_for_log("Batch mode and separation are ready")  # Their kernels take 30 MB.

    def blocks_between_faults():
        for block in np.array_split(demo_scene.noisy[:48000], 24):
            yield block
            misbehave(demo_server)
            levels.append((process.num_threads(), process.num_fds(), process.memory_info().rss))

    with RemoteEnhancer(8, 16000, demo_server.url) as healthy:
        result = np.concatenate(list(healthy.enhance(blocks_between_faults())))
    np.testing.assert_allclose(result, enhance(demo_scene.noisy[:48000], 16000), atol=SAME)
    threads, descriptors, memory = np.min(levels[-4:], axis=0) - np.max(levels[:8], axis=0)
    assert threads <= 2, "the pools may still be filling"
    assert descriptors <= 0
    assert memory < 15e6, "the 80 engines made in between would hold over 1 MB each"


def test_a_sender_that_does_not_read_is_held_back_and_loses_nothing(demo_server):
    frame = Frame(Opcode.BINARY, bytes(2**16)).serialize(mask=True)
    with bare_socket(demo_server, f"{MONO}&encoding=pcm_f32le&status_interval_ms=0") as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        sent = 0
        while select.select([], [connection], [], 1)[1]:
            sent += connection.send(frame[sent % len(frame) :])
            assert sent < 50e6, "the service buffers without bound"
        rest = frame[sent % len(frame) :] + Frame(Opcode.TEXT, b'{"type": "end"}').serialize(mask=True)
        with ThreadPoolExecutor() as pool:
            pool.submit(connection.sendall, rest)
            tail = b""
            while b'"dropped_samples"' not in tail:
                tail = tail[-200:] + (connection.recv(2**20) or pytest.fail("closed early"))
    assert f'"samples_out":{(sent // len(frame) + 1) * 2**14},'.encode() in tail


def test_a_stall_is_dropped_counted_and_announced(demo_server):
    messages = []
    with Listener(demo_server.url, on_message=messages.append) as listener:
        blocks = iter(listener)
        next(blocks)
        before = demo_server.status()["dropped_samples"]
        demo_server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            demo_server.process.wait(1.5)
        demo_server.process.send_signal(signal.SIGCONT)
        collect(blocks, 24000)
    dropped = demo_server.status()["dropped_samples"] - before
    assert dropped > 14000
    assert sum(message["length"] for message in messages if message["type"] == "gap") >= 14000


def test_sigterm_lets_streams_finish_and_refuses_new_ones():
    with (
        Server("demo") as server,
        server.socket(MONO) as stream,
        server.socket("/v1/listen", max_queue=None) as listener,
    ):
        receive_until(stream, "ready")
        server.process.terminate()
        assert receive_until(stream, "warning")["code"] == "draining"
        assert (server.http.get("/readyz").status_code, server.http.get("/healthz").status_code) == (503, 200)
        with server.socket(MONO) as late:
            assert receive_all(late)[2] == 4503
        stream.send(bytes(8000))
        send_json(stream, "end")
        audio, _, code = receive_all(stream)
        assert (len(audio), code, receive_all(listener)[2]) == (8000, 1000, 4503)
        assert server.process.wait(60) == 0


def test_a_stream_that_outlasts_the_drain_still_gets_all_its_audio():
    with Server("serve", "--no-capture", "--drain-timeout-s", "0.2") as server, server.socket(MONO) as stream:
        stream.send(bytes(8000))
        send_json(stream, "update", settings={})
        first = bytearray()
        receive_until(stream, "settings", first)
        server.process.terminate()
        rest, messages, code = receive_all(stream)
        assert (len(first + rest), messages["summary"]["samples_out"], code) == (8000, 4000, 4503)
        assert server.process.wait(60) == 0


def test_a_recording_survives_a_crash_and_equals_standard_output(tmp_path):
    with Server("demo", "--record", tmp_path / "%Y.wav", "--stdout", stdout=subprocess.PIPE) as server:
        (path,) = tmp_path.glob("2???.wav")
        with server.process.stdout as pipe:
            piped = np.frombuffer(pipe.read(32000), "<i2")
            wait_for(lambda: path.stat().st_size > 33000)
            server.process.kill()
            server.process.wait()
    recorded, rate = soundfile.read(path, dtype="int16")
    assert (rate, path.stat().st_mode & 0o777, piped.any()) == (16000, 0o600, True)
    np.testing.assert_array_equal(recorded[:16000], piped)


def test_it_stops_when_standard_output_is_closed(tmp_path):
    arguments = "--stdout", "--record", tmp_path / "a.wav", "--output-rate", "48000"
    with Server("demo", *arguments, stdout=subprocess.PIPE) as server:
        with server.process.stdout as pipe:
            pipe.read(9600)
        assert server.process.wait(60) == 0
    recorded = soundfile.info(tmp_path / "a.wav")
    assert (recorded.samplerate, recorded.frames >= 4800) == (48000, True)
