"""Separation frame by frame: the clusters learn each talker's channel, and the Gaussian sources draw the outputs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.band import Band, new_band, take
from streamvem.dsp.compiled import Handle, entry_kernel, handle, inlined, kernel
from streamvem.dsp.lanes import (
    LANES,
    Complexes,
    Floats,
    RealArray,
    aligned_zeros,
    clip,
    complex_array,
    exp,
    load,
    minimum,
    pack,
    real_array,
    splat,
    store,
    unpack,
)
from streamvem.dsp.stft import Framing
from streamvem.separation.clusters import Clusters, assign, first_shape, new_clusters, place, reshape, weigh
from streamvem.separation.sources import (
    LEAST_SHARE,
    QUIET_SHARE,
    Sources,
    explain,
    hush,
    measure_loudness,
    new_sources,
    refine_channels,
    smooth,
)
from streamvem.vem.evidence import TINY
from streamvem.vem.noise import accumulate
from streamvem.vem.speech import energy

_MEMORY_FRAMES = 120.0  # of a talker's own speech, in each bin
_FIRST_SHAPE_FRAMES = 2.0
_ASSIGNMENTS, _ITERATIONS = 2, 3
_LOUDNESS_KEPT = 0.7
_PULL = 0.005  # of each source's channel towards its cluster's shape, each frame
_MOST_POWER = 2.0  # times the reference's: a failing microphone would come out magnified until it is left out
_REFINE_EVERY, _REFINE_KEPT = 8, 0.8


class State(NamedTuple):
    band: Band
    clusters: Clusters
    sources: Sources
    quiet: RealArray  # (blocks,) the power that a share of the frames stay under
    recent: Floats  # (2, S, bins) the last frame's proposed variances, and this one's
    loudness: Floats  # (3, talkers) now, what lingers of the last frames, and as usual
    heard: NDArray[np.int64]  # (1,) audible frames so far


@kernel
def _follow_noise(sources: Sources, quiet: RealArray, heard: int) -> None:
    """The noise's R is the running mean of x x^H over the quiet frames, which a running quantile picks."""
    pace, rate = max(6 / heard, 0.25), max(1 / heard, 0.03)
    for b in range(len(quiet)):
        x, noise = sources.x[b, 0], sources.covariance[b, -1]
        power = energy(x) / len(x) + TINY
        if heard <= 4:  # the first frames are not full
            quiet[b] = power
            accumulate(noise, splat(0), splat(0), x)
        under = clip((1 - power / quiet[b]) * 1e3, 0, 1)
        quiet[b] *= exp((QUIET_SHARE - under) * pace)
        step = minimum(under * (rate / QUIET_SHARE), 0.3)
        accumulate(noise, 1 - step, step, x)
        for n in range(len(x)):
            noise[n, n] += power * (1.0 if heard <= 4 else 0.0) + quiet[b] * 1e-6


@kernel
def _start_sources(clusters: Clusters, sources: Sources) -> None:
    """Each talker's v starts as their share of the bin's power, and R is drawn towards their cluster's shape."""
    blocks, count, microphones, _ = sources.covariance.shape
    for b in range(blocks):
        power = energy(sources.x[b, 0]) / microphones
        for s in range(count - 1):
            at = place(clusters.share, 0, s, b)
            store(sources.variance, at, (load(clusters.share, at) + LEAST_SHARE) * power * clusters.present[s])
            covariance, shape = sources.covariance[b, s], clusters.shape[b, s]
            for i in range(microphones):
                for j in range(i + 1):
                    covariance[i, j] += (shape[i, j] - covariance[i, j]) * _PULL


@inlined
def _power(spectrum: Complexes) -> float:
    parts, power = spectrum.view(np.float32), np.float32(TINY)
    for i in range(len(parts)):
        power += parts[i] * parts[i]
    return float(power)


@kernel
def _emit(image: Complexes, reference: Complexes, out: Complexes) -> None:
    """Write one talker's frame. Above the band, the reference microphone is lowered as the band's top third was."""
    modelled = min(len(image), len(out) - 1)
    talker, mixture, top = image[:modelled], reference[1 : modelled + 1], 2 * modelled // 3
    inside = np.float32(min(math.sqrt(_MOST_POWER * _power(mixture) / _power(talker)), 1))
    out[0], above = 0, np.float32(min(math.sqrt(_power(talker[top:]) / _power(mixture[top:])), 1))
    for k in range(modelled):
        out[k + 1] = talker[k] * inside
    for k in range(modelled + 1, len(out)):
        out[k] = reference[k] * above


@entry_kernel
def _run(engine: Handle[State], spectra: Complexes, out: Complexes) -> None:
    """Separate spectra (frames, N, all bins) into out (talkers, frames, all bins), which starts as zeros."""
    band, clusters, sources, quiet, recent, loudness, heard = engine.state
    blocks, _, microphones = sources.x.shape
    for j in range(len(spectra)):
        if not take(band, spectra[j], 0):
            continue
        heard[0] += 1
        for b in range(blocks):
            for n in range(microphones):
                sources.x[b, 0, n] = load(band.spectrum[n], b * LANES)
        weigh(clusters)
        for _ in range(_ASSIGNMENTS):
            assign(clusters)
        for b in range(blocks):
            # The last class is the whole mixture. Left to compete, it would keep a talker who is not yet seated.
            at = place(clusters.share, 0, len(out), b)
            store(clusters.share, at, splat(1))
            store(clusters.distance, at, energy(sources.x[b, 0]) / microphones + TINY)
        reshape(clusters, _MEMORY_FRAMES)
        _follow_noise(sources, quiet, heard[0])
        _start_sources(clusters, sources)
        for _ in range(_ITERATIONS):
            explain(sources, False)
            for s in range(recent.shape[1]):
                for k in range(recent.shape[2]):
                    recent[1, s, k] = sources.proposed[0, s, k] * clusters.present[s]
            smooth(recent, sources.line, sources.variance)
            measure_loudness(sources.variance, loudness[:1])
            for s in range(len(out)):
                loudness[0, s] = max(loudness[0, s], loudness[1, s])
            hush(sources.variance, loudness[:1], loudness[2])
        explain(sources, True)
        if heard[0] % _REFINE_EVERY == 0:
            refine_channels(sources, _REFINE_KEPT)
        for s in range(len(out)):
            for k in range(recent.shape[2]):
                recent[0, s, k] = recent[1, s, k]
            loudness[1, s] = loudness[0, s] * _LOUDNESS_KEPT
            loudness[2, s] += (loudness[0, s] - loudness[2, s]) * (0.1 if loudness[0, s] > loudness[2, s] else 0.001)
            _emit(sources.image[0, s], spectra[j, 0], out[s, j])


class LiveEngine:
    """Separates one stream of STFT frames, whose channel 0 is the reference microphone."""

    def __init__(self, framing: Framing, microphones: int, talkers: int) -> None:
        band = new_band(framing, microphones, 0)
        blocks = len(band.clean) // LANES
        x = complex_array(blocks, 1, microphones)
        self._state = State(
            band,
            new_clusters(x, talkers + 1),
            new_sources(x, talkers + 1),
            real_array(blocks),
            aligned_zeros((2, talkers + 1, blocks * LANES)),
            aligned_zeros((3, talkers)),
            np.zeros(1, np.int64),
        )
        self._hz = np.arange(1, blocks * LANES + 1) * framing.bin_hz
        self._state.clusters.present[1:-1] = 0
        self._handle = handle(self._state)
        self._delays: NDArray[Any] = np.zeros((0, microphones))
        self._start_afresh()

    def _start_afresh(self) -> None:
        _, clusters, sources, _, recent, loudness, heard = self._state
        for matrices in (clusters.shape, sources.covariance):
            pack(matrices, np.eye(matrices.shape[-1]))
        for sums in (sources.seen, sources.expected):
            pack(sums, 0)
        pack(clusters.count, 1e-6)
        clusters.prior[:], recent[:], loudness[:], heard[:] = 1, 0, 0, 0
        self.seat(self._delays)

    def seat(self, delays: NDArray[Any]) -> None:
        """Start the first outputs afresh, on talkers with these delays (talkers, N)."""
        clusters, self._delays = self._state.clusters, delays
        mixture = unpack(clusters.shape[:, -1])
        for output, row in enumerate(delays):
            pack(clusters.shape[:, output], first_shape(row, self._hz, mixture))
            np.asarray(self._state.sources.covariance)[:, output] = np.asarray(clusters.shape)[:, output]
            pack(clusters.count[:, output], _FIRST_SHAPE_FRAMES)
            clusters.present[output] = 1

    def run(self, spectra: Complexes) -> Complexes:
        """(frames, N, bins) to (talkers, frames, bins)."""
        out = np.zeros((len(self._state.clusters.present) - 1, len(spectra), spectra.shape[2]), np.complex64)
        _run(self._handle, spectra, out)
        if not math.isfinite(out.view(np.float32).sum()):  # the numbers overflowed
            self._start_afresh()
            out[:] = 0
        return out
