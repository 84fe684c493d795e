"""Channels that are copies or mixes of fewer signals, and so hold less of the room than their number promises."""

import numpy as np

from streamvem.doctor.findings import Finding, about
from streamvem.doctor.sample import Sample

_CLIFF = 100.0  # between successive eigenvalues: those of sound in a room fall gently, however dense the array
_NOTHING = 1e-3  # of their mean


def mixing(sample: Sample) -> Finding | None:
    """For channels that all carry sound."""
    count = len(sample.channels)
    signals = _signals_in(sample) if count > 1 else count
    if signals == count:
        return None
    if signals == 1:
        return about(
            "same_signal",
            sample.channels,
            "One and the same signal is on {}, so there is no spatial information. "
            "It is enhanced as mono, and has no direction.",
            "The device gives its own processed audio, or a sound server spreads one channel over all. "
            "Install the firmware with raw channels, and open the sound card itself, with (hw:...) in its name.",
        )
    return about(
        "remixed",
        sample.channels,
        f"Only {signals} different signals are on {{}}: they were copied or mixed, as for surround sound.",
        "Record the sound card itself, with (hw:...) in its name, with all its channels and no sound server, "
        "`plug` or `route` in between.",
    )


def _signals_in(sample: Sample) -> int:
    """The rank of the covariance at no lag. A mix has real weights, while a way through the air has delays."""
    covariances = sample.covariances(1000, np.inf).real
    powers = np.einsum("fnn->f", covariances)
    # Bins count alike, except those that hold little but rounding.
    covariance = np.tensordot(1 / (powers + powers.mean() / 10 + 1e-30), covariances, 1)
    sizes = np.sqrt(covariance.diagonal()) + 1e-15
    values = np.linalg.eigvalsh(covariance / np.outer(sizes, sizes))[::-1].clip(1e-9)
    cliffs = np.flatnonzero((values[:-1] > _CLIFF * values[1:]) & (values[1:] < _NOTHING))
    return int(cliffs[-1]) + 1 if len(cliffs) else len(values)
