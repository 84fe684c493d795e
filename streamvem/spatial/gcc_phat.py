"""Generalised cross-correlation with the phase transform (Knapp and Carter, 1976), which peaks at each TDOA."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.jit.compiled import kernel
from streamvem.jit.fft import irfft
from streamvem.jit.lanes import Complexes, Floats

_OVERSAMPLING = 2
_FAINT = 0.1  # of a bin's mean magnitude: a dead microphone's phase is noise, so it is not raised to full size


@kernel
def _find_peaks(values: Floats, lags_per_second: float, out: NDArray[np.float64]) -> None:
    """out (2, N) = the delay and the height of each row's peak. A parabola through three values gives the delay."""
    lags = values.shape[1]
    for n in range(len(values)):
        row, top, peak = values[n], 0, values[n, 0]
        for lag in range(lags):
            if row[lag] > peak:
                top, peak = lag, row[lag]
        before, after = row[top - 1], row[(top + 1) % lags]
        vertex = top + 0.5 * (after - before) / ((peak - before) + (peak - after) + 1e-12)
        out[0, n], out[1, n] = ((vertex + lags / 2) % lags - lags / 2) / lags_per_second, peak


@kernel
def _keep_phases(spectra: Complexes, sizes: Floats) -> None:
    """x /= max(|x|, faint mean |x|) in spectra (count, N, bins). `sizes` (N + 1, bins) is scratch."""
    microphones, least = spectra.shape[1], sizes[-1]
    for j in range(len(spectra)):
        least[:] = 1e-30
        for n in range(microphones):
            row, size = spectra[j, n], sizes[n]
            for k in range(len(row)):
                size[k] = math.sqrt(np.float64(row[k].real) ** 2 + np.float64(row[k].imag) ** 2)
                least[k] += size[k] * np.float32(_FAINT / microphones)
        for n in range(microphones):
            row, size = spectra[j, n], sizes[n]
            for k in range(len(row)):
                row[k] *= np.float32(1) / max(size[k], least[k])


@kernel
def _correlate(
    phases: Complexes, reference: Complexes, weights: Floats, first: int, spectra: Complexes, out: Floats
) -> None:
    """out[n, t] = Re sum of weights[k] phases[n, k] conj(reference[k]) exp(2 pi i (first + k) t / lags).

    `phases` are (N, bins), out is (N, lags), and `spectra` (N, lags / 2 + 1) are zeros for scratch.
    """
    scale = np.float32(out.shape[1] / 2)
    for n in range(len(phases)):
        row, crossed = phases[n], spectra[n, first:]
        for k in range(len(row)):
            crossed[k] = row[k] * reference[k].conjugate() * (weights[k] * scale)
    irfft(spectra, out)


class Correlation(NamedTuple):
    """`values` is (N, lags), circular in the lag, and at most the sum of the weights."""

    values: NDArray[np.float32]
    lags_per_second: float

    def peaks(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each microphone's delay in seconds, and how high its peak is."""
        found = np.empty((2, len(self.values)))
        _find_peaks(self.values, self.lags_per_second, found)
        return found[0], found[1]

    def at(self, delays: NDArray[np.float32]) -> NDArray[np.float32]:
        """The values at the lags nearest to delays (N, count), in seconds."""
        microphones, lags = self.values.shape
        nearest = np.rint(delays * self.lags_per_second).astype(np.intp) & (lags - 1)
        return np.asarray(self.values.take(nearest + lags * np.arange(microphones)[:, None]))


def phase_transform(spectra: NDArray[Any]) -> NDArray[np.complex64]:
    """(..., N, bins) with each magnitude brought near 1."""
    phases, (microphones, bins) = np.array(spectra, np.complex64, order="C"), spectra.shape[-2:]
    _keep_phases(phases.reshape(-1, microphones, bins), np.empty((microphones + 1, bins), np.float32))
    return phases


def gcc_phat(phases: NDArray[Any], reference: NDArray[Any], hz: NDArray[Any], weights: NDArray[Any]) -> Correlation:
    """Of `phases` (..., bins) against `reference` (bins,), with a row for each. `hz` are successive bins of an STFT."""
    step = float(hz[-1] - hz[0]) / (len(hz) - 1)
    first = round(float(hz[0]) / step)
    lags = 2 * _OVERSAMPLING << (first + len(hz) - 2).bit_length()
    rows, against = np.ascontiguousarray(phases, np.complex64).reshape(-1, len(hz)), reference.astype(np.complex64)
    spectra, values = np.zeros((len(rows), lags // 2 + 1), np.complex64), np.empty((len(rows), lags), np.float32)
    _correlate(rows, against, weights.astype(np.float32), first, spectra, values)
    return Correlation(values, lags * step)
