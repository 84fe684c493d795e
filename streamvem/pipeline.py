"""STFT, engine and inverse STFT under one fixed framing, with the output aligned to the input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.lanes import Floats
from streamvem.dsp.stft import Analysis, Framing, Synthesis
from streamvem.engine import Engine
from streamvem.priors.interface import Prior
from streamvem.settings import Settings

NO_SAMPLES = np.zeros(0, np.float32)


class Pipeline:
    """Output sample i belongs to input sample i, and comes at most `latency` samples after it."""

    def __init__(self, channels: int, sample_rate: int, settings: Settings, prior: Prior[Any] | None = None) -> None:
        framing = Framing.nearest(sample_rate, settings.frame_ms, settings.overlap)
        self.latency = framing.length + settings.lag * framing.hop
        self.analysis = Analysis(framing, channels, history_hops=settings.lag)
        self.engine = Engine(framing, channels, settings, prior)
        self.synthesis = Synthesis(framing)
        self._channels = channels
        self._owed = 0
        self._lead_in = self.latency - framing.hop  # output that precedes the first sample

    def process(self, block: Floats) -> Floats:
        """Contiguous (samples, channels) to the samples that are ready."""
        step = self.analysis.largest_block
        if len(block) > step:
            return np.concatenate([self.process(block[at : at + step]) for at in range(0, len(block), step)])
        self._owed += len(block)
        spectra = self.analysis.push(block)
        if not len(spectra):
            return NO_SAMPLES
        out = self.synthesis.push(self.engine.run(spectra))
        if self._lead_in:
            out, self._lead_in = out[self._lead_in :], max(self._lead_in - len(out), 0)
        self._owed -= len(out)
        return out

    def unanswered(self) -> Floats:
        """The input, (samples, channels), whose output has not been returned."""
        return self.analysis.latest(self._owed)

    def drain(self) -> Floats:
        """That output, as if silence followed. The pipeline is spent afterwards."""
        owed = self._owed
        return self.process(np.zeros((self.latency, self._channels), np.float32))[:owed]

    def adopt(self, other: "Pipeline") -> None:
        """Take over what another pipeline has learned and metered."""
        self.engine.adopt(other.engine)
        self.synthesis.power[:] = other.synthesis.power
        self.set_meters(other.analysis.meters)

    def set_meters(self, meters: Iterable[NDArray[Any]]) -> None:
        ours = self.analysis.meters
        ours.power[:], ours.clipped[:], ours.invalid[:] = meters
