"""A block STFT with perfect reconstruction, at the audio's own sample rate."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from streamvem.dsp.compiled import Handle, entry_kernel, handle, inlined
from streamvem.dsp.lanes import Complexes, Floats, aligned_zeros

BATCH_FRAMES = 16  # transformed at once: enough to hide Python's cost, few enough to stay in cache
FULL_SCALE = 0.999
LOUDEST = 1e6  # keeps every power finite in float32
QUIETEST = 1e-15  # anything smaller is zero, so that no denormal slows the arithmetic
METER_SECONDS = 0.3


@dataclass(frozen=True)
class Framing:
    """Frames of `overlap` hops, each `hop` samples long."""

    sample_rate: int
    hop: int
    overlap: int

    @classmethod
    def nearest(cls, sample_rate: int, window_ms: float, overlap: int) -> "Framing":
        """The framing closest to `window_ms` whose hop has only small prime factors."""
        wanted = window_ms * sample_rate / (1000 * overlap)
        hops = scipy.fft.prev_fast_len(int(wanted), real=True), scipy.fft.next_fast_len(round(wanted), real=True)
        return cls(sample_rate, min(hops, key=lambda hop: abs(hop - wanted)), overlap)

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
        """A square-root Hann window of unit energy, so that a noise's power is the same at any length."""
        return np.asarray(np.sin(np.pi * np.arange(self.length) / self.length) * np.sqrt(2 / self.length), np.float32)


class Meters(NamedTuple):
    """Running figures for each channel."""

    power: Floats
    clipped: NDArray[np.int64]
    invalid: NDArray[np.int64]


class _Input(NamedTuple):
    recent: Floats  # (channels, capacity): a ring of the latest samples
    taken: NDArray[np.int64]  # (1,) samples so far
    window: Floats
    hop: int
    frames: Floats  # (BATCH_FRAMES, channels, length)
    meters: Meters
    meter_samples: float


@entry_kernel
def _cut_frames(source: Handle[_Input], block: Floats) -> int:
    """Append block (samples, channels) to the ring, and window a frame at each whole hop. Returns their number."""
    recent, taken, window, hop, frames, meters, meter_samples = source.state
    capacity, count, done = recent.shape[1], 0, 0
    while done < len(block):
        size, at = min(hop - taken[0] % hop, len(block) - done), taken[0] % capacity
        for n in range(len(recent)):
            _admit(block[done : done + size], n, recent[n, at : at + size], meters, size / meter_samples)
        done += size
        taken[0] += size
        if taken[0] % hop == 0:
            for start in range(0, len(window), hop):
                at = (taken[0] - len(window) + start) % capacity
                for n in range(len(recent)):
                    frame, samples, weights = frames[count, n, start:], recent[n, at:], window[start:]
                    for i in range(hop):
                        frame[i] = samples[i] * weights[i]
            count += 1
    return count


@inlined
def _admit(block: Floats, channel: int, out: Floats, meters: Meters, meter_rate: float) -> None:
    """Copy one channel of block (samples, channels) to out (samples,), made safe, and meter it."""
    for i in range(len(out)):
        out[i] = block[i, channel]
    energy, clipped, invalid = np.float32(0), np.float32(0), np.float32(0)
    for i in range(len(out)):
        size = abs(out[i])
        finite = size < np.float32(np.inf)
        kept = min(max(out[i], np.float32(-LOUDEST)), np.float32(LOUDEST))
        out[i] = kept if finite & (size > np.float32(QUIETEST)) else np.float32(0)
        energy += out[i] * out[i]
        clipped += np.float32(finite & (size >= np.float32(FULL_SCALE)))
        invalid += np.float32(not finite)
    meters.power[channel] += meter_rate * (energy / len(out) + QUIETEST - meters.power[channel])
    meters.clipped[channel] += int(clipped)
    meters.invalid[channel] += int(invalid)


def new_meters(channels: int) -> Meters:
    return Meters(np.zeros(channels, np.float32), np.zeros(channels, np.int64), np.zeros(channels, np.int64))


class Analysis:
    """Samples in, spectra out. Frame j ends at sample (j + 1) hop, and zeros precede the first sample."""

    def __init__(self, framing: Framing, channels: int, history_hops: int = 0) -> None:
        self.largest_block = BATCH_FRAMES * framing.hop
        self.meters = new_meters(channels)
        self._input = _Input(
            recent=aligned_zeros((channels, framing.length + history_hops * framing.hop)),
            taken=np.zeros(1, np.int64),
            window=framing.window,
            hop=framing.hop,
            frames=aligned_zeros((BATCH_FRAMES, channels, framing.length)),
            meters=self.meters,
            meter_samples=METER_SECONDS * framing.sample_rate,
        )
        self._handle = handle(self._input)
        self._nothing = np.zeros((0, channels, framing.bins), np.complex64)

    def push(self, block: Floats) -> Complexes:
        """(samples, channels), at most `largest_block` of them, to (frames, channels, bins)."""
        if len(block) > self.largest_block:
            raise ValueError(f"push at most {self.largest_block} samples at a time")
        count = _cut_frames(self._handle, block)
        return scipy.fft.rfft(self._input.frames[:count]) if count else self._nothing

    @property
    def ring(self) -> Floats:
        """(channels, count): the samples that `latest` can return, in place, and starting anywhere."""
        return self._input.recent

    def silence(self, samples: int) -> Floats:
        """(samples, channels) to end the input with. It stays at each channel's offset: a step to zero would thump."""
        return np.tile(self.ring.mean(axis=1), (samples, 1))

    def latest(self, samples: int) -> Floats:
        """The last samples pushed, (samples, channels): a window and `history_hops` hops are kept."""
        end, recent = self._input.taken[0], self._input.recent
        # Not mode="wrap", which subtracts in a loop and so slows as the stream goes on.
        return np.ascontiguousarray(recent.take(np.arange(end - samples, end) % recent.shape[1], axis=1).T)


class _Output(NamedTuple):
    partial: Floats  # (length,) sums that still wait for later frames
    window: Floats
    hop: int
    power: Floats  # (1,)
    meter_rate: float


@entry_kernel
def _overlap_add(sink: Handle[_Output], frames: Floats, out: Floats) -> None:
    """Window and add frames (count, length); out (count hop,) takes the samples that no later frame touches."""
    partial, window, hop, power, meter_rate = sink.state
    for j in range(len(frames)):
        frame, ready, energy = frames[j], out[j * hop :], np.float32(0)
        for i in range(hop):
            ready[i] = partial[i] + frame[i] * window[i]
            energy += ready[i] * ready[i]
        for start in range(hop, len(window), hop):
            earlier, later, samples, weights = partial[start - hop :], partial[start:], frame[start:], window[start:]
            for i in range(hop):
                earlier[i] = later[i] + samples[i] * weights[i]
        power[0] += meter_rate * (energy / hop + QUIETEST - power[0])


class Synthesis:
    """Spectra in, samples out: `Analysis` undone, one window less one hop late."""

    def __init__(self, framing: Framing) -> None:
        self._hop, self._length = framing.hop, framing.length
        self.power = np.zeros(1, np.float32)
        meter_rate = framing.hop_seconds / METER_SECONDS
        window = framing.window * np.float32(framing.hop)
        self._handle = handle(_Output(aligned_zeros(framing.length), window, framing.hop, self.power, meter_rate))

    def push(self, spectra: Complexes) -> Floats:
        """(frames, bins) to (frames hop,)."""
        out = np.empty(len(spectra) * self._hop, np.float32)
        _overlap_add(self._handle, scipy.fft.irfft(spectra, self._length), out)
        return out


def stft(audio: Floats, framing: Framing) -> Complexes:
    """A whole recording (samples, channels) to (frames, channels, bins), with every sample fully covered."""
    analysis = Analysis(framing, audio.shape[1])
    padding = -len(audio) % framing.hop + framing.length - framing.hop
    padded = np.pad(np.ascontiguousarray(audio, np.float32), ((0, padding), (0, 0)))
    step = analysis.largest_block
    return np.concatenate([analysis.push(padded[at : at + step]) for at in range(0, len(padded), step)])


def istft(spectra: Complexes, framing: Framing, samples: int) -> Floats:
    """One channel of `stft`, (frames, bins), back to (samples,)."""
    return Synthesis(framing).push(spectra.astype(np.complex64, copy=False))[framing.length - framing.hop :][:samples]
