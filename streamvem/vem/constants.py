"""The constants of the sliding window's model."""

from typing import NamedTuple


class Model(NamedTuple):
    """Times are in seconds; drifts are variances per second.

    Each prior sets some of its own. Stored weights rely on the rest, so those cannot change.
    """

    speech_shape: float = 1.0  # a0 of the Gamma prior (15)
    presence_exponent: float = 3.0  # a frame teaches the RTF in proportion to presence^this
    mismatch: float = 0.04  # reverberation that one vector cannot explain, relative to the speech power
    trust: float = 1.0  # the weight of E-s's speech, against the reference microphone's, in E-a
    absence_exponent: float = 2.5  # a frame teaches the noise in proportion to (1 - presence)^this
    noise_memory: float = 4.0
    outlier: float = 20.0  # a frame counts as at most this many times the expected noise
    loading: float = 1e-4  # of the diagonal, relative to the noise power
    young_loading: float = 0.3  # more of it, over the square of the frames seen
    factoring_frames: int = 4  # a settled noise moves so little that its factor serves this many frames
    least_drift: float = 2e-3
    most_drift: float = 10.0
    drift_rate: float = 0.5  # the M-step's size, in nepers a frame
    still_agreement: float = 0.15  # how far a still talker's successive steps agree, since frames overlap
