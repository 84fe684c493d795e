"""Hands the live audio to any number of readers, none of which can delay the others."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from streamvem.dsp.pcm import Samples
from streamvem.dsp.resample import Resampler


@dataclass(frozen=True)
class Chunk:
    """Audio shaped (samples, 2), enhanced then raw, and its place on the hub's clock in seconds."""

    audio: Samples
    sample_rate: int
    start_s: float
    end_s: float


class Subscription:
    """One reader's queue. It keeps the newest `backlog_s` seconds."""

    def __init__(self, backlog_s: float, wake: Callable[[], object]) -> None:
        self._backlog_s = backlog_s
        self._wake = wake
        self._lock = threading.Lock()
        self._chunks: deque[Chunk] = deque()

    def put(self, chunk: Chunk) -> None:
        with self._lock:
            self._chunks.append(chunk)
            while chunk.end_s - self._chunks[0].end_s > self._backlog_s:
                self._chunks.popleft()
        self._wake()

    def take(self) -> Chunk | None:
        """The oldest chunk, if any waits."""
        with self._lock:
            return self._chunks.popleft() if self._chunks else None


class Hub:
    """The live audio's clock, and its readers."""

    def __init__(self) -> None:
        self._clock_s = 0.0
        self._lock = threading.Lock()
        self._subscriptions: set[Subscription] = set()

    @contextmanager
    def subscribe(self, backlog_s: float, wake: Callable[[], object]) -> Iterator[Subscription]:
        """A queue of everything published from now on. `wake` is called from the publisher's thread."""
        subscription = Subscription(backlog_s, wake)
        with self._lock:
            self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            with self._lock:
                self._subscriptions.remove(subscription)

    def publish(self, audio: Samples, sample_rate: int) -> None:
        if not len(audio):
            return
        with self._lock:
            chunk = Chunk(audio, sample_rate, self._clock_s, self._clock_s + len(audio) / sample_rate)
            self._clock_s = chunk.end_s
            for subscription in self._subscriptions:
                subscription.put(chunk)

    def skip(self, seconds: float) -> None:
        """Notes that this much audio never came, which readers see as a gap."""
        with self._lock:
            self._clock_s += seconds


class Tap:
    """Turns chunks into one reader's format, whatever the source's rate, and measures what is missing between them."""

    def __init__(self, sample_rate: int, raw: bool = False) -> None:
        self.sample_rate = sample_rate
        self.channels = 2 if raw else 1
        self.delivered = 0
        self.missing = 0
        self._origin_s: float | None = None
        self._end_s: float | None = None
        self._resampler = Resampler(sample_rate, sample_rate, self.channels)

    @property
    def position(self) -> int:
        """The index of the next sample, counting missing ones."""
        return self.delivered + self.missing

    def convert(self, chunk: Chunk) -> tuple[int, Samples]:
        """How many samples are missing before this chunk, and its audio shaped (samples, channels)."""
        if self._origin_s is None:
            self._origin_s = chunk.start_s
        gap = 0
        if chunk.start_s != self._end_s or chunk.sample_rate != self._resampler.from_rate:
            gap = max(round((chunk.start_s - self._origin_s) * self.sample_rate) - self.position, 0)
            self._resampler = Resampler(chunk.sample_rate, self.sample_rate, self.channels)
        self._end_s = chunk.end_s
        audio = self._resampler.process(np.ascontiguousarray(chunk.audio[:, : self.channels]))
        self.missing += gap
        self.delivered += len(audio)
        return gap, audio
