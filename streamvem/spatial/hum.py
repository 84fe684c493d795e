"""Signals that reach every channel through the wiring, and so come from no direction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAINS_HZ = (50, 60)
_IDENTICAL = 0.9999  # of the power: less of a sound that came through the air is common to all microphones
_MOSTLY = 0.8
_REPEATING = 0.9


def is_hum(audio: NDArray[Any], sample_rate: int) -> bool:
    """Whether a short stretch (samples, N) is one signal on all channels, or mostly one that repeats with the mains.

    Silence and a single channel count too, since they hold no direction either.
    """
    samples, channels = audio.shape
    centred = audio - np.full(samples, 1 / samples, np.float32) @ audio
    common = centred @ np.full(channels, 1 / channels, np.float32)
    shared, whole = float(common @ common), float(np.vdot(centred, centred)) / channels
    if shared >= _IDENTICAL * whole:
        return True
    return shared > _MOSTLY * whole and any(_repeats(common, round(sample_rate / hz)) for hz in _MAINS_HZ)


def _repeats(signal: NDArray[Any], period: int) -> bool:
    earlier, later = signal[:-period], signal[period:]
    return bool(2 * (earlier @ later) > _REPEATING * (earlier @ earlier + later @ later))
