"""A block STFT with perfect reconstruction, at the audio's own sample rate."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from streamvem.dsp.samples import LOUDEST, METER_SECONDS, QUIETEST, made_safe
from streamvem.jit.compiled import kernel
from streamvem.jit.fft import irfft, rfft
from streamvem.jit.handle import Handle
from streamvem.jit.lanes import Complexes, Floats, aligned_zeros


@dataclass(frozen=True)
class Framing:
    """Frames of `overlap` hops, each `hop` samples long."""

    sample_rate: int
    hop: int
    overlap: int
    taper: int = 1  # the power of the sine window. 2 is Hann's, which leaks less, and serves for analysis alone

    @classmethod
    @functools.cache
    def nearest(cls, sample_rate: int, window_ms: float, overlap: int) -> Framing:
        """The framing closest to `window_ms` whose hop has only small prime factors."""
        wanted = window_ms * sample_rate / (1000 * overlap)
        hops = scipy.fft.prev_fast_len(int(wanted), real=True), scipy.fft.next_fast_len(round(wanted), real=True)
        return cls(sample_rate, min(hops, key=lambda hop: abs(hop - wanted)), overlap)

    @classmethod
    def standard(cls, sample_rate: int) -> Framing:
        """32 ms every 16 ms. Stages that use it share one STFT."""
        return cls.nearest(sample_rate, 32, 2)

    @property
    def length(self) -> int:
        return self.hop * self.overlap

    @property
    def bins(self) -> int:
        return self.length // 2 + 1

    @property
    def bin_hz(self) -> float:
        return self.sample_rate / self.length

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.sample_rate

    @functools.cached_property
    def window(self) -> Floats:
        """Of unit energy, so that a noise's power is the same at any length."""
        window = np.sin(np.pi * np.arange(self.length) / self.length) ** self.taper
        return np.asarray(window / np.linalg.norm(window), np.float32)


@kernel
def _analyse(samples: Floats, end: int, hop: int, window: Floats, frames: Floats, out: Complexes) -> None:
    """out[j] = FFT(window times the samples (channels, count) that end at `end` + j hop). `frames` is scratch."""
    for j in range(len(out)):
        start = end + j * hop - len(window)
        missing = min(max(-start, 0), len(window))
        for n in range(len(samples)):
            frames[n, :missing] = 0
            frame, heard, weights = frames[n, missing:], samples[n, start + missing :], window[missing:]
            for i in range(len(frame)):
                frame[i] = heard[i] * weights[i]
        rfft(frames, out[j])


def analyse(samples: Floats, framing: Framing, end: int, count: int) -> Complexes:
    """(count, channels, bins) from samples (channels, ...), which zeros precede. The first frame ends at `end`."""
    channels, window = len(samples), framing.window
    out = np.empty((count, channels, framing.bins), np.complex64)
    _analyse(samples, end, framing.hop, window, np.empty((channels, len(window)), np.float32), out)
    return out


class Overlap(NamedTuple):
    partial: Floats  # (channels, length) sums that still wait for later frames
    window: Floats
    hop: int
    power: Floats  # (channels,) a level meter
    meter_rate: float
    frames: Floats  # (channels, length) scratch


@kernel
def _overlap_add(sink: Handle[Overlap], spectra: Complexes, out: Floats) -> None:
    """Invert, window and add spectra (count, channels, bins). out (channels, count hop) takes what is complete."""
    partials, window, hop, power, meter_rate, frames = sink.state
    for j in range(len(spectra)):
        irfft(spectra[j], frames)
        for n in range(len(out)):
            frame, partial, ready, energy = frames[n], partials[n], out[n, j * hop :], np.float32(0)
            for i in range(hop):
                ready[i] = partial[i] + frame[i] * window[i]
                energy += ready[i] * ready[i]
            for at in range(hop, len(window), hop):
                earlier, later, samples, weights = partial[at - hop :], partial[at:], frame[at:], window[at:]
                for i in range(hop):
                    earlier[i] = later[i] + samples[i] * weights[i]
            power[n] += meter_rate * (energy / hop + QUIETEST - power[n])


class Synthesis:
    """Weighted overlap-add: spectra in, samples out, one window less one hop late."""

    def __init__(self, framing: Framing, channels: int) -> None:
        window = framing.window * np.float32(framing.hop)
        (partial, frames), power = aligned_zeros((2, channels, framing.length)), np.zeros(channels, np.float32)
        self.state = Overlap(partial, window, framing.hop, power, framing.hop_seconds / METER_SECONDS, frames)
        self._handle = Handle(self.state)

    def push(self, spectra: Complexes) -> Floats:
        """(frames, channels, bins) to (frames hop, channels)."""
        out = np.empty((spectra.shape[1], len(spectra) * self.state.hop), np.float32)
        _overlap_add(self._handle, np.ascontiguousarray(spectra), out)
        return out.T


def stft(audio: Floats, framing: Framing) -> Complexes:
    """A whole recording (samples, channels) to (frames, channels, bins), with every sample fully covered."""
    count = -(-len(audio) // framing.hop) + framing.overlap - 1
    samples = np.zeros((audio.shape[1], count * framing.hop), np.float32)
    samples[:, : len(audio)] = made_safe(audio, LOUDEST).T
    return analyse(samples, framing, framing.hop, count)


def istft(spectra: Complexes, framing: Framing, samples: int) -> Floats:
    """One channel of `stft`, (frames, bins), back to (samples,)."""
    whole = Synthesis(framing, 1).push(spectra.astype(np.complex64, copy=False)[:, None])
    return whole[framing.length - framing.hop :, 0][:samples]
