"""Separation frame by frame: the clusters learn each talker's channel, and the Gaussian sources draw the outputs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.compiled import Handle, entry_kernel, handle, kernel
from streamvem.dsp.lanes import (
    LANES,
    Complexes,
    Floats,
    RealArray,
    aligned_zeros,
    clip,
    complex_array,
    exp,
    join,
    load,
    minimum,
    pack,
    real_array,
    store,
    unpack,
)
from streamvem.dsp.stft import Framing
from streamvem.engine import MODELLED_HZ, Band, _new_band, _take
from streamvem.separation.clusters import Clusters, assign, first_shape, new_clusters, place, reshape, weigh
from streamvem.separation.sources import (
    LEAST_SHARE,
    QUIET_SHARE,
    Sources,
    explain,
    new_sources,
    refine_channels,
    smooth,
)
from streamvem.vem.evidence import TINY
from streamvem.vem.noise import accumulate
from streamvem.vem.speech import energy

P = np.array([60, 3, 2, 0, 0.9, 0.05, 1, 3, 0.1, 2], np.float32)


class State(NamedTuple):
    band: Band
    clusters: Clusters
    sources: Sources
    quiet: RealArray  # (blocks,) the power that a share of the frames stay under
    recent: Floats  # (2, S, bins) the last frame's proposed variances, and this one's
    heard: NDArray[np.int64]  # (1,) audible frames so far
    p: Floats


@kernel
def _follow_noise(sources: Sources, quiet: RealArray, heard: int) -> None:
    """The noise's R is the running mean of x x^H over the quiet frames, which a running quantile picks."""
    pace, rate = max(6 / heard, 0.25), max(1 / heard, 0.03)
    for b in range(len(quiet)):
        x, noise = sources.x[b, 0], sources.covariance[b, -1]
        power = energy(x) / len(x) + TINY
        if heard <= 4:  # the first frames are not full
            quiet[b] = power
            for n in range(len(x)):
                noise[n, n] = join(power, 0)
        under = clip((1 - power / quiet[b]) * 1e3, 0, 1)
        quiet[b] *= exp((QUIET_SHARE - under) * pace)
        step = minimum(under * (rate / QUIET_SHARE), 0.3)
        accumulate(noise, 1 - step, step, x)


@kernel
def _start_sources(clusters: Clusters, sources: Sources, pull: float) -> None:
    blocks, count, microphones, _ = sources.covariance.shape
    for b in range(blocks):
        power = energy(sources.x[b, 0]) / microphones
        for s in range(count - 1):
            at = place(clusters.share, 0, s, b)
            store(sources.variance, at, (load(clusters.share, at) + LEAST_SHARE) * power * clusters.present[s])
            for i in range(microphones):
                for j in range(i + 1):
                    sources.covariance[b, s, i, j] += (
                        clusters.shape[b, s, i, j] - sources.covariance[b, s, i, j]
                    ) * pull


@kernel
def _emit(image: Complexes, reference: Complexes, out: Complexes) -> None:
    """Write one talker's frame. Above the band, the reference microphone is lowered as the band's top third was."""
    modelled, before, after = min(len(image), len(out) - 1), TINY, 0.0
    for k in range(2 * modelled // 3, modelled):
        before += reference[k + 1].real ** 2 + reference[k + 1].imag ** 2
        after += image[k].real ** 2 + image[k].imag ** 2
    out[0], above = 0, np.float32(min(math.sqrt(after / before), 1))
    for k in range(modelled):
        out[k + 1] = image[k]
    for k in range(modelled + 1, len(out)):
        out[k] = reference[k] * above


@entry_kernel
def _run(engine: Handle[State], spectra: Complexes, out: Complexes) -> None:
    """Separate spectra (frames, N, all bins) into out (talkers, frames, all bins), which starts as zeros."""
    band, clusters, sources, quiet, recent, heard, p = engine.state
    blocks, _, microphones = sources.x.shape
    for j in range(len(spectra)):
        if not _take(band, spectra[j], 0):
            continue
        heard[0] += 1
        for b in range(blocks):
            for n in range(microphones):
                sources.x[b, 0, n] = load(band.spectrum[n], b * LANES)
        weigh(clusters)
        for _ in range(int(p[1])):
            assign(clusters)
        reshape(clusters, p[0])
        _follow_noise(sources, quiet, heard[0])
        _start_sources(clusters, sources, p[6])
        for _ in range(int(p[2])):
            explain(sources, False)
            for s in range(recent.shape[1]):
                for k in range(recent.shape[2]):
                    recent[1, s, k] = sources.proposed[0, s, k] * clusters.present[s]
            smooth(recent, sources.line, sources.variance)
        explain(sources, p[3] > 0)
        if p[3] > 0 and heard[0] % int(p[3]) == 0:
            refine_channels(sources, p[4])
        for s in range(len(out)):
            for k in range(recent.shape[2]):
                recent[0, s, k] = recent[1, s, k]
            _emit(sources.image[0, s], spectra[j, 0], out[s, j])


class LiveEngine:
    """Separates one stream of STFT frames, whose channel 0 is the reference microphone."""

    def __init__(self, framing: Framing, microphones: int, talkers: int) -> None:
        blocks = math.ceil(min(MODELLED_HZ / framing.bin_hz, framing.bins) / LANES - 0.4)
        x = complex_array(blocks, 1, microphones)
        self._state = State(
            _new_band(framing, microphones, blocks * LANES, 0),
            new_clusters(x, talkers + 1),
            new_sources(x, talkers + 1),
            real_array(blocks),
            aligned_zeros((2, talkers + 1, blocks * LANES)),
            np.zeros(1, np.int64),
            P,
        )
        self._hz = np.arange(1, blocks * LANES + 1) * framing.bin_hz
        self._state.clusters.present[1:-1] = 0
        pack(self._state.clusters.shape, np.eye(microphones))
        pack(self._state.sources.covariance, np.eye(microphones))
        pack(self._state.clusters.count, P[7])
        self._handle = handle(self._state)

    def seat(self, output: int, delays: NDArray[Any]) -> None:
        """Start an output afresh, on a talker with these delays (N,)."""
        clusters = self._state.clusters
        pack(clusters.shape[:, output], first_shape(delays, self._hz, unpack(clusters.shape[:, -1])))
        np.asarray(self._state.sources.covariance)[:, output] = np.asarray(clusters.shape)[:, output]
        pack(clusters.count[:, output], P[7])
        clusters.present[output] = 1

    def run(self, spectra: Complexes) -> Complexes:
        """(frames, N, bins) to (talkers, frames, bins)."""
        out = np.zeros((len(self._state.clusters.present) - 1, len(spectra), spectra.shape[2]), np.complex64)
        _run(self._handle, spectra, out)
        return out
