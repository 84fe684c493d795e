"""Signals that reach every channel through the wiring, and so come from no direction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamvem.jit.compiled import kernel
from streamvem.jit.lanes import Floats

_MAINS_HZ = (50, 60)
_IDENTICAL = 0.9999  # of the power: less of a sound that came through the air is common to all microphones
_MOSTLY = 0.8
_REPEATING = 0.9


@kernel
def _common_part(samples: Floats, common: Floats) -> tuple[float, float]:
    """Fill `common` (count,) with the mean of the rows of samples (N, count), each less its own mean.

    Returns its energy, and the rows' mean energy.
    """
    whole, shared, share = np.float32(0), np.float32(0), np.float32(1 / len(samples))
    common[:] = 0
    for n in range(len(samples)):
        row, mean = samples[n], np.float32(0)
        for i in range(len(row)):
            mean += row[i]
        mean /= np.float32(len(row))
        for i in range(len(row)):
            common[i] += (row[i] - mean) * share
            whole += (row[i] - mean) ** 2
    for i in range(len(common)):
        shared += common[i] ** 2
    return float(shared), float(whole * share)


def is_hum(audio: NDArray[Any], sample_rate: int) -> bool:
    """Whether a short stretch (samples, N) is one signal on all channels, or mostly one that repeats with the mains.

    Silence and a single channel count too, since they hold no direction either.
    """
    common = np.empty(len(audio), np.float32)
    shared, whole = _common_part(np.ascontiguousarray(audio.T, np.float32), common)
    if shared >= _IDENTICAL * whole:
        return True
    return shared > _MOSTLY * whole and any(_repeats(common, round(sample_rate / hz)) for hz in _MAINS_HZ)


def _repeats(signal: NDArray[Any], period: int) -> bool:
    earlier, later = signal[:-period], signal[period:]
    return bool(2 * (earlier @ later) > _REPEATING * (earlier @ earlier + later @ later))
