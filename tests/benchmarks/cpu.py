"""CPU cost of `Enhancer` on 16 ms blocks, as a share of RNNoise's in the same run: python -m tests.benchmarks.cpu"""

import time

import numpy as np

from streamvem import Enhancer
from streamvem_service.demo.scene import make_scene
from tests.benchmarks.peers import RNNoise, their_frames

CASES = [
    *((channels, 16000, {}) for channels in (1, 2, 4, 8, 16, 32)),
    (8, 48000, {}),
    (8, 16000, {"lag": 0}),
    (8, 16000, {"lag": 8}),
    (8, 16000, {"iterations": 6}),
    (8, 16000, {"prior": "blind"}),
]


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def feed(enhancer, blocks):
    for block in blocks:
        enhancer.process(block)


def main():
    peer, frames = RNNoise(), their_frames(make_scene(1).noisy[:80000]) * 32768
    print("| Microphones | Rate | Settings | µs a block | Share of RNNoise |\n|---|---|---|---|---|")
    for channels, rate, settings in CASES:
        blocks = np.split(np.ascontiguousarray(make_scene(channels, rate).noisy[: 300 * rate * 16 // 1000]), 300)
        ours, theirs = np.transpose(
            [
                (
                    cpu_seconds(feed, Enhancer(channels, rate, **settings), blocks) / len(blocks),
                    cpu_seconds(peer.denoise_in_place, frames.copy()) / (len(frames) / 1.6),
                )
                for _ in range(7)
            ]
        )
        words = ", ".join(f"`{key}={value}`" for key, value in settings.items()) or "default"
        print(f"| {channels} | {rate} | {words} | {1e6 * np.median(ours):.0f} | {np.median(ours / theirs):.2f} |")


if __name__ == "__main__":
    main()
