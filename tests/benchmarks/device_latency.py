"""From a PortAudio device to a websocket listener, through a virtual array.

    python -m tests.benchmarks.device_latency --seconds 30

The array's first channel counts samples. A recorder on the array itself notes when each one happens, and the listener
notes when the first, and so oldest, sample of each message arrives.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from streamvem_service.client import Listener
from streamvem_service.demo.scene import make_scene
from tests.benchmarks.report import spread
from tests.harness.server import Server
from tests.harness.sound_server import SoundServer

RATE = 16000
PERIOD = 2**15


def newest_samples(pipe, until):
    """Pairs of a time and the count that had just happened."""
    seen = []
    while time.perf_counter() < until:
        frames = np.frombuffer(os.read(pipe.fileno(), 2**16), "<f4").reshape(-1, 8)
        seen.append((time.perf_counter(), frames[-1, 0] * PERIOD))
    return np.array(seen)


def oldest_samples(listener, until):
    seen = []
    for block in listener:
        seen.append((time.perf_counter(), block[0, 1] * PERIOD))
        if seen[-1][0] > until:
            return np.array(seen)
    raise RuntimeError("the stream ended")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    audio = np.resize((make_scene().noisy * PERIOD).astype(np.int16), ((seconds + 10) * RATE, 8))
    audio[:, 0] = np.arange(len(audio)) % PERIOD
    with tempfile.TemporaryDirectory() as folder, SoundServer() as sound, ThreadPoolExecutor() as pool:
        soundfile.write(Path(folder, "counter.wav"), audio, RATE)
        with (
            Server("serve", "--device", "array8", env=sound.env) as server,
            sound.playing("array", Path(folder, "counter.wav")),
        ):
            time.sleep(2)
            with sound.recording("array.monitor", channels=8) as pipe, Listener(server.url, raw=True) as listener:
                until = time.perf_counter() + seconds
                at_array = pool.submit(newest_samples, pipe, until)
                heard, happened = oldest_samples(listener, until), at_array.result()
            dropped = server.status()["dropped_samples"]
    # When the count passed zero. The recorder is sometimes late but never early, so its earliest readings are true.
    period_s = PERIOD / RATE
    zero = np.percentile(np.unwrap(happened[:, 0] - happened[:, 1] / RATE, period=period_s), 1)
    delays = (heard[:, 0] - heard[:, 1] / RATE - zero) % period_s
    algorithmic_ms = listener.ready["latency_ms"]
    print(f"Device to listener: {spread(delays)}; {dropped} samples dropped")
    print(f"Beyond the algorithmic {algorithmic_ms:g} ms: {spread(delays - algorithmic_ms / 1000)}")


if __name__ == "__main__":
    main()
