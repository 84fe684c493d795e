"""One recording through each way in, short and long.

python -m tests.benchmarks.interfaces --seconds 1 600 [--separate]
"""

import argparse
import tempfile
import timeit
from pathlib import Path

import numpy as np
import soundfile

from streamvem import enhance, separate, warm_up_all
from streamvem_service.client import RemoteEnhancer, RemoteSeparator
from streamvem_service.demo.scene import make_scene
from tests.harness.scenes import two_talkers
from tests.harness.server import Server, run_command

RATE = 16000


def ways_in(server, audio, path):
    def http():
        with path.open("rb") as file:
            server.http.post("/v1/enhance", content=file).raise_for_status()

    def websocket():
        with RemoteEnhancer(8, RATE, server.url, encoding="pcm_s16le") as remote:
            list(remote.enhance(audio[start : start + RATE] for start in range(0, len(audio), RATE)))

    return {
        "Python": lambda: enhance(audio, RATE),
        "Command line": lambda: run_command("enhance", path, path.with_stem("out"), "--overwrite").check_returncode(),
        "HTTP": http,
        "Websocket": websocket,
    }


def ways_to_separate(server, audio, path):
    """The websocket is live, so it compares with the library's live mode."""

    def command():
        run_command("separate", path, path.with_name("out"), "--talkers", 2, "--overwrite").check_returncode()

    def http():
        with path.open("rb") as file:
            server.http.post("/v1/separate?talkers=2", content=file).raise_for_status()

    def websocket():
        with RemoteSeparator(audio.shape[1], RATE, 2, server.url, encoding="pcm_s16le") as remote:
            list(remote.separate(audio[start : start + RATE] for start in range(0, len(audio), RATE)))

    return {
        "Python": lambda: separate(audio, RATE, 2),
        "Command line": command,
        "HTTP": http,
        "Python, live": lambda: separate(audio, RATE, 2, mode="live"),
        "Websocket": websocket,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, nargs="+", default=[1, 600])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--separate", action="store_true", help="separate two talkers instead of enhancing one")
    arguments = parser.parse_args()
    scene, ways = (two_talkers()[0], ways_to_separate) if arguments.separate else (make_scene().noisy, ways_in)
    scene, channels = (scene * 2**15).astype(np.int16), scene.shape[1]
    warm_up_all()
    with tempfile.TemporaryDirectory() as folder, Server("serve", "--no-capture") as server:
        for seconds in arguments.seconds:
            audio, path = np.resize(scene, (seconds * RATE, channels)), Path(folder, "in.wav")
            soundfile.write(path, audio, RATE)
            calls = ways(server, audio, path)
            # In turns, so that other work on the machine slows every way alike.
            rounds = [[timeit.timeit(call, number=1) for call in calls.values()] for _ in range(arguments.repeats)]
            best = np.min(rounds, axis=0)
            for name, time in zip(calls, best, strict=True):
                print(f"{seconds} s of {channels} channels, {name}: {time:.3f} s, {time / best[0]:.2f} times Python")


if __name__ == "__main__":
    main()
