"""Every feature through every way in, varying one thing at a time around 10 s of 8 channels at 16 kHz.

python -m tests.benchmarks.interfaces [--features live batch] [--axes channels rate]
"""

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from streamvem import warm_up_all
from tests.benchmarks import ways_in
from tests.benchmarks.sizing import SCENE_S, scene
from tests.benchmarks.ways_in import PYTHON, WAYS, Job
from tests.harness.server import Server

CHANNELS = (1, 2, 4, 8, 16, 32)
RATES = (16000, 44100, 48000)
BLOCKS_MS = (1, 10, 100, 1000)
AXES = ("channels", "rate", "block", "length")
ROW_SECONDS = 1.5  # a row that has taken this long is not repeated


class Feature(NamedTuple):
    ways: Callable
    lengths: tuple[int, ...]
    channels: tuple[int, ...] = CHANNELS
    blocks_ms: tuple[int, ...] = ()
    talkers: int = 1


FEATURES = {
    "live": Feature(ways_in.live, (1, 60, 600, 3600), blocks_ms=BLOCKS_MS),
    "focus": Feature(ways_in.focus, (1, 60), CHANNELS[1:], BLOCKS_MS),
    "echo": Feature(ways_in.echo, (1, 60), CHANNELS[1:], BLOCKS_MS),
    "agent": Feature(ways_in.agent, (1, 60, 600), blocks_ms=BLOCKS_MS),
    "batch": Feature(ways_in.batch, (1, 60)),
    "separation": Feature(ways_in.separation, (1, 60), CHANNELS[1:], talkers=ways_in.TALKERS),
    "live-separation": Feature(ways_in.live_separation, (1, 60), CHANNELS[1:], BLOCKS_MS, ways_in.TALKERS),
    "tracking": Feature(ways_in.tracking, (1, 60), CHANNELS[1:], BLOCKS_MS, ways_in.TALKERS),
    "turns": Feature(ways_in.turns, (1, 60), talkers=ways_in.TALKERS),
    "enrol": Feature(ways_in.enrol, (60,), ()),  # hears one channel, and needs more than 1 s
    "doctor": Feature(ways_in.doctor, (1, ways_in.DOCTOR_SECONDS)),
}


class Case(NamedTuple):
    channels: int = 8
    rate: int = 16000
    seconds: int = SCENE_S
    block_ms: int | None = None

    def __str__(self):
        blocks = f" in {self.block_ms} ms blocks" if self.block_ms else ""
        return f"{self.channels} ch, {self.rate / 1000:g} kHz, {self.seconds} s{blocks}"


def cases(feature, axes, lengths):
    along = {
        "channels": [Case(channels=channels) for channels in feature.channels],
        "rate": [Case(rate=rate) for rate in RATES],
        "block": [Case(block_ms=block_ms) for block_ms in feature.blocks_ms],
        "length": [Case(seconds=seconds) for seconds in lengths or feature.lengths],
    }
    return dict.fromkeys(case for axis in axes for case in along[axis])


@cache
def recorded(talkers, channels, rate):
    return (scene(talkers, channels, rate) * 2**15).astype(np.int16)


def best_times(calls, repeats):
    """In turns, so that other work on the machine slows every way alike."""
    rounds, began = [], time.perf_counter()
    while len(rounds) < (repeats or 3) and (repeats or time.perf_counter() - began < ROW_SECONDS):
        rounds.append([timeit.timeit(call, number=1) for call in calls.values()])
    return dict(zip(calls, np.min(rounds, axis=0), strict=True))


def row(feature, case, server, path, repeats):
    audio = np.resize(recorded(feature.talkers, case.channels, case.rate), (case.seconds * case.rate, case.channels))
    soundfile.write(path, audio, case.rate)
    times = best_times(feature.ways(Job(server, audio, case.rate, path, case.block_ms)), repeats)
    library = times[PYTHON]
    others = [f"{times[way]:.3f} ({times[way] / library:.2f})" if way in times else "" for way in WAYS[1:]]
    return [str(case), f"{library:.3f}", *others]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--axes", nargs="+", choices=AXES, help="unset, all, or only the length with --seconds")
    parser.add_argument("--seconds", type=int, nargs="+", help="lengths, instead of each feature's own")
    parser.add_argument("--repeats", type=int, help="unset, up to 3 of a quick row and 1 of a slow one")
    arguments = parser.parse_args()
    axes = arguments.axes or (["length"] if arguments.seconds else AXES)
    warm_up_all()
    print("Seconds on the clock. In brackets, times Python's.")
    with tempfile.TemporaryDirectory() as folder, Server("serve", "--no-capture") as server:
        for name in arguments.features:
            row(FEATURES[name], Case(), server, Path(folder, "in.wav"), 1)  # the service loads kernels on first use
            print(f"\n| `{name}` | {PYTHON} | {' | '.join(WAYS[1:])} |\n{'|---' * (len(WAYS) + 1)}|")
            for case in cases(FEATURES[name], axes, arguments.seconds):
                cells = row(FEATURES[name], case, server, Path(folder, "in.wav"), arguments.repeats)
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
