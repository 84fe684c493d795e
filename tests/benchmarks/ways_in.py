"""Each feature as calls that do one job: in Python, on the command line, over HTTP and over a websocket."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import streamvem
from streamvem.doctor.examination import examine
from streamvem.dsp.samples import as_block
from streamvem.evaluation.studio import ring
from streamvem.settings import ArraySettings
from streamvem_service.client import RemoteEnhancer, RemoteSeparator
from tests.harness.server import Server, run_command
from tests.harness.talkers import AZIMUTHS

PYTHON, COMMAND, HTTP, WEBSOCKET = WAYS = "Python", "Command line", "HTTP", "Websocket"
TALKERS = 2
DOCTOR_SECONDS = 30  # all that the command hears of a file


@dataclass
class Job:
    """16-bit audio, also saved at `path`. With `block_ms` it is a stream, which the ways for files do not take."""

    server: Server
    audio: np.ndarray
    rate: int
    path: Path
    block_ms: int | None = None

    @property
    def channels(self):
        return self.audio.shape[1]

    def blocks(self):
        step = self.rate * (self.block_ms or 1000) // 1000
        return (self.audio[start : start + step] for start in range(0, len(self.audio), step))

    def feed(self, start):
        processor = start(self.channels, self.rate)
        for block in self.blocks():
            processor.process(block)
        processor.flush()

    def command(self, name, *arguments, statuses=(0,), **settings):
        options = [f"--{key.replace('_', '-')}={_as_text(value)}" for key, value in settings.items()]
        done = run_command(name, self.path, *arguments, *options)
        assert done.returncode in statuses, done.stderr

    def post(self, route, **settings):
        query = {key: _as_text(value) for key, value in settings.items()}
        with self.path.open("rb") as file:
            self.server.http.post(route, params=query, content=file, timeout=None).raise_for_status()

    def stream(self, client, answers, **settings):
        with client(self.channels, self.rate, url=self.server.url, encoding="pcm_s16le", **settings) as remote:
            assert sum(map(len, answers(remote, self.blocks()))) == len(self.audio)


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _enhancement(job, **settings):
    if job.block_ms:
        return {PYTHON: partial(job.feed, partial(streamvem.Enhancer, **settings))}
    return {
        PYTHON: partial(streamvem.enhance, job.audio, job.rate, **settings),
        COMMAND: partial(job.command, "enhance", job.path.with_stem("out"), "--overwrite", **settings),
        HTTP: partial(job.post, "/v1/enhance", **settings),
    }


def _separation(job, **settings):
    settings["talkers"] = TALKERS
    return {
        PYTHON: partial(streamvem.separate, job.audio, job.rate, **settings),
        COMMAND: partial(job.command, "separate", job.path.with_name("out"), "--overwrite", **settings),
        HTTP: partial(job.post, "/v1/separate", **settings),
    }


def live(job, **settings):
    websocket = partial(job.stream, RemoteEnhancer, RemoteEnhancer.enhance, **settings)
    return _enhancement(job, **settings) | {WEBSOCKET: websocket}


def focus(job):
    return live(job, geometry=np.asarray(ring(job.channels, 0.05)).tolist(), focus=AZIMUTHS[0])


def echo(job):
    """The last channel stands in for the playback. The others hear the same sound, so the canceller has work."""
    return live(job, playback=[job.channels - 1])


def agent(job):
    """With level control, and with the events taken where that is a choice."""
    ways = live(job, target_level_db=-20)
    if COMMAND in ways:
        ways[COMMAND] = partial(ways[COMMAND], events=str(job.path.with_suffix(".jsonl")))
    return ways


def batch(job):
    return _enhancement(job, mode="batch")


def separation(job):
    return _separation(job)


def live_separation(job):
    in_blocks = {PYTHON: partial(job.feed, partial(streamvem.Separator, talkers=TALKERS))}
    websocket = partial(job.stream, RemoteSeparator, RemoteSeparator.separate, talkers=TALKERS)
    return (in_blocks if job.block_ms else _separation(job, mode="live")) | {WEBSOCKET: websocket}


def tracking(job):
    geometry = np.asarray(ring(job.channels, 0.05)).tolist()

    def follow():
        tracker = streamvem.Tracker(job.channels, job.rate, geometry=geometry)
        for block in job.blocks():
            tracker.process(block)

    return {PYTHON: follow} | ({} if job.block_ms else {COMMAND: partial(job.command, "track", geometry=geometry)})


def turns(job):
    return {
        PYTHON: partial(streamvem.diarize, job.audio, job.rate),
        COMMAND: partial(job.command, "diarize", job.path.with_suffix(".rttm"), "--overwrite"),
        HTTP: partial(job.post, "/v1/diarize"),
    }


def enrol(job):
    return {
        PYTHON: partial(streamvem.enrol, job.audio[:, 0], job.rate, "Ada"),
        COMMAND: partial(job.command, "enrol", job.path.with_name("Ada.talker"), "--overwrite"),
    }


def doctor(job):
    heard = job.audio[: DOCTOR_SECONDS * job.rate]
    return {
        PYTHON: lambda: examine(as_block(heard, job.channels), job.rate, ArraySettings()),
        COMMAND: partial(job.command, "doctor", statuses=(0, 3)),  # 3 is a finding
    }
