"""Measuring audio against the truth."""

import numpy as np
from scipy import signal

# -80 dBFS: room for 16-bit rounding, and for float rounding that depends on how the audio was cut into blocks.
SAME = 1e-4


def si_sdr(estimate, truth):
    """Scale-invariant signal-to-distortion ratio in dB."""
    target = truth * (estimate @ truth) / (truth @ truth)
    return 10 * np.log10((target @ target) / np.sum((estimate - target) ** 2))


def offset_in(whole, part):
    """Where `part` lies in `whole`."""
    return int(signal.correlate(whole, part, "valid", "fft").argmax())


def collect(blocks, samples):
    """The next `samples` samples from an iterator of blocks."""
    taken, count = [], 0
    while count < samples:
        taken.append(next(blocks))
        count += len(taken[-1])
    return np.concatenate(taken)[:samples]
