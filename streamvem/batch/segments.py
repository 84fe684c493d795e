"""Batch mode for a recording of any length, in overlapping segments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.batch.systems import batch_settings, posterior_of
from streamvem.dsp.lanes import Floats
from streamvem.pipeline import NO_SAMPLES
from streamvem.samples import as_block

OVERLAP_SECONDS = 2
_LONGEST_SECONDS, _SHORTEST_SECONDS = 16, 6
_SAMPLES = 16 * 8 * 48_000  # in a segment, over all channels: larger formats get shorter segments


class Segments:
    """Takes a recording block by block, as `Enhancer` does, and answers a segment at a time.

    A segment waits until half of another has come, so that the last is never short.
    """

    def __init__(
        self, channels: int, sample_rate: int, pulse: Callable[[], None] = lambda: None, **settings: Any
    ) -> None:
        self._settings = batch_settings(channels, sample_rate, **settings)
        self._channels, self._sample_rate, self._pulse = int(channels), int(sample_rate), pulse
        seconds = _SAMPLES // (self._channels * max(self._sample_rate, 48_000))
        self._length = min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS) * self._sample_rate
        self._waiting = np.empty((self._length * 3 // 2, self._channels), np.float32)
        self._count = 0
        self._tail = NO_SAMPLES  # the last segment's output for the overlap

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels), and return the enhanced samples that are ready."""
        audio, ready = as_block(block, self._channels), [NO_SAMPLES]
        while len(audio):
            if self._count == len(self._waiting):
                ready.append(self._advance())
            taken, audio = np.split(audio, [len(self._waiting) - self._count])
            self._waiting[self._count : self._count + len(taken)] = taken
            self._count += len(taken)
        return np.concatenate(ready)

    def flush(self) -> Floats:
        """Return the rest."""
        out = self._enhance(self._count) if self._count else NO_SAMPLES
        self._count, self._tail = 0, NO_SAMPLES
        return out

    def _advance(self) -> Floats:
        step = self._length - OVERLAP_SECONDS * self._sample_rate
        out, self._tail = np.split(self._enhance(self._length), [step])
        self._count -= step
        self._waiting[: self._count] = self._waiting[step:]
        return out

    def _enhance(self, samples: int) -> Floats:
        out = posterior_of(self._waiting[:samples], self._sample_rate, self._settings, self._pulse).audio
        overlap = out[: len(self._tail)]
        overlap += (self._tail - overlap) * np.cos(np.linspace(0, np.pi / 2, len(overlap), dtype=np.float32)) ** 2
        return out
