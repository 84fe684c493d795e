"""Where a new track is tried: at the peak of the GCC-PHAT of the onsets that no track explains."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.jit.compiled import inlined, kernel
from streamvem.jit.fft import irfft
from streamvem.jit.lanes import LANES, Complexes, Floats, RealArray, abs2, conj, largest, load, maximum, sqrt, store
from streamvem.spatial.geometry import Layout
from streamvem.tracking.frame import Frame

_LAGS = 1024
_PLANE_ENOUGH = 0.6  # of the microphones' own peaks: under that, the talker is close by or the geometry wrong


class Search(NamedTuple):
    cross: Complexes  # (N - 1, lags / 2 + 1) the cross-spectra with microphone 0
    correlations: Floats  # (N - 1, lags) their inverse transforms
    grid: Floats  # (count, N - 1) the lags of plane waves
    lags_per_second: float


def new_search(microphones: int, layout: Layout | None, bin_hz: float) -> Search:
    delays = layout.grid_delays.T if layout else np.zeros((0, microphones))
    grid = (delays[:, 1:] - delays[:, :1]) * _LAGS * bin_hz % _LAGS
    cross = np.zeros((microphones - 1, _LAGS // 2 + 1), np.complex64)
    correlations = np.zeros((microphones - 1, _LAGS), np.float32)
    return Search(cross, correlations, np.ascontiguousarray(grid, np.float32), _LAGS * bin_hz)


@kernel
def prepare_search(search: Search, frame: Frame, weights: RealArray) -> None:
    for b in range(len(weights)):
        x = frame.x[b]
        reference = conj(x[0]) * (weights[b] / sqrt(abs2(x[0]) + 1e-6))
        for n in range(1, len(x)):
            store(search.cross[n - 1], 1 + b * LANES, x[n] * reference / sqrt(abs2(x[n]) + 1e-6))


@inlined
def _peak(row: Floats) -> tuple[float, float]:
    """Its lag, finer than a step, and its height."""
    highest, top = load(row, 0), 0
    for at in range(LANES, _LAGS, LANES):
        highest = maximum(load(row, at), highest)
    height = largest(highest)
    while row[top] < height:
        top += 1
    before, after = row[(top - 1) % _LAGS], row[(top + 1) % _LAGS]
    return top + 0.5 * (after - before) / (2 * height - before - after + 1e-12), height


@kernel
def find_delays(search: Search, delays: NDArray[np.float64]) -> None:
    """Fill delays (N,) with seconds after their mean, from the cross-spectra."""
    correlations = search.correlations
    irfft(search.cross, correlations)
    best = delays[0] = 0.0
    for n in range(len(correlations)):
        delays[n + 1], height = _peak(correlations[n])
        best += height * _PLANE_ENOUGH
    for lags in search.grid:
        score = 0.0
        for n in range(len(lags)):
            at = int(lags[n])
            before, after = correlations[n, at % _LAGS], correlations[n, (at + 1) % _LAGS]
            score += before + (after - before) * (lags[n] - at)
        if score > best:
            best = score
            for n in range(len(lags)):
                delays[n + 1] = lags[n]
    mean = 0.0
    for n in range(len(delays)):
        delays[n] = ((delays[n] + _LAGS / 2) % _LAGS - _LAGS / 2) / search.lags_per_second
        mean += delays[n] / len(delays)
    for n in range(len(delays)):
        delays[n] -= mean
