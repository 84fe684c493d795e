"""Measuring audio against the truth."""

import numpy as np
from scipy import signal

# -80 dBFS: room for 16-bit rounding, and for float rounding that depends on how the audio was cut into blocks.
SAME = 1e-4


def assert_same_separation(got, expected):
    """Kernels round differently when just compiled than when loaded, and separation magnifies that to about -56 dB."""
    assert got.shape == expected.shape
    assert (np.linalg.norm(got - expected, axis=0) <= 0.01 * np.linalg.norm(expected, axis=0)).all()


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
