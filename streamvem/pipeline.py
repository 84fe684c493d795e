"""STFT, engine and inverse STFT under one fixed framing, with the output aligned to the input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamvem.audio.health import Watch
from streamvem.dsp.lanes import Complexes, Floats
from streamvem.dsp.stft import Analysis, Framing, Synthesis, stft
from streamvem.engine import Engine
from streamvem.priors.interface import Prior
from streamvem.rebuilding import Rebuilder
from streamvem.selection import narrowed
from streamvem.settings import Settings

NO_SAMPLES = np.zeros(0, np.float32)


class Pipeline:
    """Output sample i belongs to input sample i, and comes at most `latency` samples after it.

    The engine hears only the microphones in `used`, and its `settings` count within those.
    """

    def __init__(self, channels: int, sample_rate: int, settings: Settings, prior: Prior[Any] | None = None) -> None:
        self._framing = framing = Framing.nearest(sample_rate, settings.frame_ms, settings.overlap)
        self.latency = framing.length + settings.lag * framing.hop
        self.analysis = Analysis(framing, channels, history_hops=settings.lag)
        self.watch = Watch(self.analysis, framing)
        self.synthesis = Synthesis(framing)
        self._rebuilder = Rebuilder(framing, channels)
        self._channels, self._whole_settings, self._prior = channels, settings, prior
        self._start_engine()
        self._owed = 0
        self._lead_in = self.latency - framing.hop  # output that precedes the first sample

    def process(self, block: Floats) -> Floats:
        """Contiguous (samples, channels) to the samples that are ready."""
        first, period = self.watch.until_verdict, self.watch.period
        if len(block) > first:
            starts = range(first - period, len(block), period)
            return np.concatenate([self.process(block[max(at, 0) : at + period]) for at in starts])
        self._owed += len(block)
        spectra = self.analysis.push(block)
        changed = self.watch.observe(len(block), spectra)
        if not len(spectra):
            return NO_SAMPLES
        out = self.synthesis.push(self._run(spectra))
        if self.watch.until_verdict == period and self._has_reference:
            self._rebuilder.note(spectra[-1], self.used)
        if changed and (self.watch.used, narrowed(self._whole_settings, self.watch)) != (self.used, self.settings):
            self._change_microphones()
        if self._lead_in:
            out, self._lead_in = out[self._lead_in :], max(self._lead_in - len(out), 0)
        self._owed -= len(out)
        return out

    def tune(self, settings: Settings) -> None:
        """Apply the settings that may change between any two frames."""
        self._whole_settings, self.settings = settings, narrowed(settings, self.watch)
        self.engine.tune(self.settings)

    def unanswered(self) -> Floats:
        """The input, (samples, channels), whose output has not been returned."""
        return self.analysis.latest(self._owed)

    def drain(self) -> Floats:
        """That output, as if silence followed. The pipeline is spent afterwards."""
        owed = self._owed
        return self.process(self.analysis.silence(self.latency))[:owed]

    def adopt(self, other: "Pipeline") -> None:
        """Take over what another pipeline has learned and metered."""
        self.watch.adopt(other.watch)
        self._rebuilder.adopt(other._rebuilder)
        if len(self.watch.settled) < self._channels:
            self._start_engine()
        self.engine.adopt(other.engine)
        self.synthesis.power[:] = other.synthesis.power
        self.set_meters(other.analysis.meters)

    def set_meters(self, meters: Iterable[NDArray[Any]]) -> None:
        ours = self.analysis.meters
        ours.power[:], ours.clipped[:], ours.invalid[:] = meters

    @property
    def _has_reference(self) -> bool:
        """Whether no other microphone stands in for it."""
        return self.used[self.settings.reference] == self._whole_settings.reference

    def _run(self, spectra: Complexes) -> Complexes:
        return self.engine.run(spectra if len(self.used) == self._channels else spectra.take(self.used, axis=1))

    def _start_engine(self) -> None:
        self.used = self.watch.used
        self.settings = narrowed(self._whole_settings, self.watch)
        self.engine = Engine(self._framing, len(self.used), self.settings, self._prior)
        if self._has_reference:
            return
        mix = self._rebuilder.mix(self._whole_settings, self.watch.settled, self.used[self.settings.reference])
        if mix is not None:
            self.engine.rebuild_reference(mix[:, self.used])

    def _change_microphones(self) -> None:
        """A new engine takes over between two frames, which the overlap of the frames turns into a crossfade."""
        old, before, had_reference = self.engine, self.used, self._has_reference
        self._start_engine()
        misled = had_reference and not self._has_reference and not self._rebuilder.has_heard  # by it, from the start
        if not misled:
            self.engine.adopt(old, [before.index(channel) if channel in before else -1 for channel in self.used])
        first = self._framing.overlap
        self._run(stft(self.analysis.latest(self.latency), self._framing)[first : first + self.settings.lag])
