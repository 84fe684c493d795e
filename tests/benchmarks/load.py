"""Paced 8-channel clients against one service on this machine.

python -m tests.benchmarks.load --streams 50 --seconds 300
"""

import argparse
import asyncio
import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import psutil
import uvloop
from websockets.asyncio.client import connect

from streamvem import Enhancer
from streamvem.dsp import pcm
from streamvem_service.demo.scene import make_scene
from tests.benchmarks.report import spread
from tests.harness.server import Server

RATE = 16000
MESSAGE_SAMPLES = 512
MESSAGE_S = MESSAGE_SAMPLES / RATE


async def paced_client(url, messages, first, count, start, held_back, delays):
    """Returns how many samples were lost. A reply's delay counts from when the message that allowed it was due."""
    async with connect(url, compression=None, ping_interval=None, proxy=None, open_timeout=60) as socket:
        ready = json.loads(await socket.recv())
        message_samples = round(MESSAGE_S * ready["sample_rate"])

        async def send():
            for index in range(count):
                await asyncio.sleep(start + index * MESSAGE_S - time.perf_counter())
                await socket.send(messages[(first + index) % len(messages)])
            await socket.send(json.dumps({"type": "end"}))

        sender, received = asyncio.create_task(send()), 0
        async for reply in socket:
            if isinstance(reply, bytes):
                received += len(reply) // (2 * ready["channels"])
                allowed_by = -(-(received + held_back) // message_samples) - 1
                if allowed_by < count:
                    delays.append(time.perf_counter() - start - allowed_by * MESSAGE_S)
        await sender
        return count * message_samples - received


async def all_clients(url, streams, seconds, messages, held_back, delays):
    start, count = time.perf_counter() + 1 + streams / 50, round(seconds / MESSAGE_S)
    random = np.random.default_rng(0)
    clients = (
        paced_client(
            url, messages, random.integers(len(messages)), count, start + random.random() * MESSAGE_S, held_back, delays
        )
        for _ in range(streams)
    )
    return sum(await asyncio.gather(*clients))


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def time_status(server, done):
    times = []
    while not done.wait(0.2):
        began = time.perf_counter()
        if server.status()["streams"]:
            times.append(time.perf_counter() - began)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    scene = make_scene()
    messages = [pcm.encode(block, "pcm_s16le") for block in scene.blocks(MESSAGE_SAMPLES)][:-1]
    held_back = 16 * MESSAGE_SAMPLES - len(Enhancer(8, RATE).process(scene.noisy[: 16 * MESSAGE_SAMPLES]))
    delays, done = [], Event()
    gc.freeze()  # a full collection of Numba's objects stops this process for 90 ms, which would count as delay
    with Server("serve", "--no-capture") as server, ThreadPoolExecutor() as pool:
        processes = psutil.Process(server.process.pid), psutil.Process()
        cpu_before = [cpu_seconds(process) for process in processes]
        status_times = pool.submit(time_status, server, done)
        url = f"{server.url.replace('http', 'ws')}/v1/enhance?sample_rate={RATE}&channels=8"
        try:
            lost = uvloop.run(all_clients(url, arguments.streams, arguments.seconds, messages, held_back, delays))
        finally:
            done.set()
        cores = np.subtract([cpu_seconds(process) for process in processes], cpu_before) / arguments.seconds
        print(f"{arguments.streams} streams for {arguments.seconds:g} s: {lost} samples lost")
        print(f"Delay beyond the algorithmic: {spread(delays)}")
        print(f"GET /v1/status: {spread(status_times.result())}")
        print(f"Service: {cores[0]:.2f} cores to keep up, {processes[0].memory_info().rss / 1e6:.0f} MB")
        print(f"Clients: {cores[1]:.2f} cores")


if __name__ == "__main__":
    main()
