"""One recording through each way in, short and long.

python -m tests.benchmarks.interfaces --seconds 1 600
"""

import argparse
import tempfile
import timeit
from pathlib import Path

import numpy as np
import soundfile

from streamvem import enhance, warm_up
from streamvem_service.client import RemoteEnhancer
from streamvem_service.demo.scene import make_scene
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, nargs="+", default=[1, 600])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    scene = (make_scene().noisy * 2**15).astype(np.int16)
    warm_up()
    with tempfile.TemporaryDirectory() as folder, Server("serve", "--no-capture") as server:
        for seconds in arguments.seconds:
            audio, path = np.resize(scene, (seconds * RATE, 8)), Path(folder, "in.wav")
            soundfile.write(path, audio, RATE)
            for name, way in ways_in(server, audio, path).items():
                best = min(timeit.repeat(way, number=1, repeat=arguments.repeats))
                print(f"{seconds} s of 8 channels, {name}: {best:.3f} s")


if __name__ == "__main__":
    main()
