"""Whole-recording methods for a recording of any length, in overlapping segments."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.samples import fade_out
from streamvem.wiring import Wiring

OVERLAP_SECONDS = 2
_LONGEST_SECONDS, _SHORTEST_SECONDS = 16, 6
_SAMPLES = 16 * 8 * 48_000  # in a segment, over all channels: larger formats get shorter segments


class Segments:
    """Takes a recording block by block, as `Enhancer` does, and answers a segment at a time.

    `work` turns a segment (samples, microphones) into (samples, *shape). A segment waits until half of another has
    come, so that the last is never short.
    """

    def __init__(
        self, wiring: Wiring, sample_rate: int, work: Callable[[Floats], Floats], shape: tuple[int, ...] = ()
    ) -> None:
        self._wiring, self._sample_rate, self._work = wiring, int(sample_rate), work
        self._nothing = np.zeros((0, *shape), np.float32)
        seconds = _SAMPLES // (wiring.microphones * max(self._sample_rate, 48_000))
        self._length = min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS) * self._sample_rate
        self._waiting = np.empty((self._length * 3 // 2, wiring.microphones), np.float32)
        self._count = 0
        self._tail = self._nothing  # the last segment's output for the overlap

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels), and return the samples that are ready."""
        audio, ready = self._wiring.pick(block), [self._nothing]
        while len(audio):
            if self._count == len(self._waiting):
                ready.append(self._advance())
            taken, audio = np.split(audio, [len(self._waiting) - self._count])
            self._waiting[self._count : self._count + len(taken)] = taken
            self._count += len(taken)
        return np.concatenate(ready)

    def flush(self) -> Floats:
        """Return the rest."""
        out = self._answer(self._count) if self._count else self._nothing
        self._count, self._tail = 0, self._nothing
        return out

    def _advance(self) -> Floats:
        step = self._length - OVERLAP_SECONDS * self._sample_rate
        out, self._tail = np.split(self._answer(self._length), [step])
        self._count -= step
        self._waiting[: self._count] = self._waiting[step:]
        return out

    def _answer(self, samples: int) -> Floats:
        out = self._work(self._waiting[:samples])
        overlap = out[: len(self._tail)].T
        overlap += (self._tail.T - overlap) * fade_out(len(self._tail))
        return out
