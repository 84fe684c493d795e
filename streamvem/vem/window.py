"""What the sliding window holds: making it, doubting it, and handing it to another engine.

Row 0 is the frame that left last, whose filtered RTF is the smoother's prior; the last row is the newest frame.
The drift and the RTF's covariance are taken proportional to T^-1, so each is one number a bin. They are stored
in units of the noise power, which makes them independent of the input's level.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.jit.lanes import (
    LANES,
    ComplexArray,
    Floats,
    RealArray,
    complex_array,
    pack,
    real_array,
    unpack,
)
from streamvem.vem.constants import Model

VAGUE = 100.0  # the RTF's variance when nothing is known of it


class Frames(NamedTuple):
    """The window's rows, (blocks, rows, ...)."""

    x: ComplexArray  # (blocks, rows, N)
    z: ComplexArray  # L^-1 x
    rtf: ComplexArray  # (blocks, rows, N) L^-1 a
    variance: RealArray  # (blocks, rows, 1)
    heard: ComplexArray  # x at the reference microphone
    expected: RealArray  # the speech variance that the prior expects: b0 / a0
    weight: RealArray  # of the frame in E-a
    precision: RealArray  # tau
    speech: ComplexArray  # weight s, as E-a takes it
    power: RealArray  # weight E|s|^2
    audible: Floats  # (rows,) 0 for digital silence, else 1


class Noise(NamedTuple):
    """The Wishart posterior, (blocks, ...)."""

    covariance: ComplexArray  # (blocks, N, N) T^-1
    frames: RealArray  # its degrees of freedom, bounded by forgetting
    surprise: RealArray  # recent mean of ln(x^H T x / N) without speech
    root: ComplexArray
    pivots: RealArray
    power: RealArray
    clock: NDArray[np.int64]  # (1,) frames so far


class Track(NamedTuple):
    """The RTF at row 0, in the microphones' basis, and how it has been moving."""

    mean: ComplexArray  # (blocks, 1, N)
    variance: RealArray  # (blocks,)
    heading: ComplexArray  # (blocks, N) recent mean of its steps, each of length 1
    drift: Floats  # (1,)
    process_noise_slope: RealArray  # (blocks,)
    frame_drift: RealArray  # (blocks, 1) for this frame, in 1 / power


class Window(NamedTuple):
    frames: Frames
    noise: Noise
    track: Track
    model: Model
    lag: int
    mix: RealArray  # (blocks, N) the microphones' weights in the reference: 1 for one of them, unless it is rebuilt
    hop_seconds: float


def process_noise_slope(band_share: NDArray[Any]) -> NDArray[Any]:
    """For frequencies as a share of 8 kHz. Movement turns high ones faster."""
    return np.asarray(0.25 + 3 * band_share)


def new_window(
    channels: int, bins: int, length: int, lag: int, reference: int, hop_seconds: float, model: Model
) -> Window:
    """A window of `length` frames that knows nothing yet. `bins` is a multiple of 16 and spans about 8 kHz."""
    blocks, rows = bins // LANES, length + 1
    window = Window(
        Frames(
            x=complex_array(blocks, rows, channels),
            z=complex_array(blocks, rows, channels),
            rtf=complex_array(blocks, rows, channels),
            variance=real_array(blocks, rows, 1),
            heard=complex_array(blocks, rows),
            expected=real_array(blocks, rows),
            weight=real_array(blocks, rows),
            precision=real_array(blocks, rows),
            speech=complex_array(blocks, rows),
            power=real_array(blocks, rows),
            audible=np.zeros(rows, np.float32),
        ),
        Noise(
            covariance=complex_array(blocks, channels, channels),
            frames=real_array(blocks),
            surprise=real_array(blocks),
            root=complex_array(blocks, channels, channels),
            pivots=real_array(blocks, channels),
            power=real_array(blocks),
            clock=np.zeros(1, np.int64),
        ),
        Track(
            mean=complex_array(blocks, 1, channels),
            variance=real_array(blocks),
            heading=complex_array(blocks, channels),
            drift=np.full(1, math.sqrt(model.least_drift * model.most_drift), np.float32),
            process_noise_slope=real_array(blocks),
            frame_drift=real_array(blocks, 1),
        ),
        model,
        lag,
        real_array(blocks, channels),
        hop_seconds,
    )
    pack(window.mix, np.arange(channels) == reference)
    pack(window.track.process_noise_slope, hop_seconds * process_noise_slope(np.arange(1, bins + 1) / bins))
    forget(window)
    return window


def forget(window: Window) -> None:
    """Drop all that was learned, and every frame."""
    frames, noise, track = window.frames, window.noise, window.track
    for array in (*frames, *noise, track.heading):
        np.asarray(array).view(np.uint8)[:] = 0
    pack(noise.covariance, np.eye(noise.pivots.shape[1]))
    pack(track.mean, 1.0)
    pack(track.variance, VAGUE)
    track.drift[0] = math.sqrt(window.model.least_drift * window.model.most_drift)


def forget_place(window: Window) -> None:
    pack(window.track.variance, VAGUE)


def inflate_uncertainty(window: Window, share: float) -> None:
    """Doubt what was learned by a share from 0 to 1, so that the next frames replace it. Nothing jumps."""
    frames = unpack(window.noise.frames)
    pack(window.noise.frames, frames / (1 + share**2 * frames))
    pack(window.track.variance, np.maximum(unpack(window.track.variance), VAGUE * share**4))


def nearest_bins(bins: int, other_bins: int) -> NDArray[np.intp]:
    """For each bin of one band, the nearest of another that spans the same frequencies."""
    return np.rint(np.arange(1, bins + 1) * other_bins / bins - 1).astype(np.intp).clip(0)


def adopt(window: Window, other: Window, places: list[int]) -> None:
    """Take over what another window has learned, from the nearest bins where the STFT differs.

    `places` gives each microphone's number in the other window, or -1 for one that is new.
    """
    known = np.array(places) >= 0
    nearest = nearest_bins(len(window.noise.frames) * LANES, len(other.noise.frames) * LANES)
    covariance = unpack(other.noise.covariance)[nearest][:, places][:, :, places] * np.outer(known, known)
    power = np.einsum("knn->k", covariance).real / max(known.sum(), 1)
    pack(window.noise.covariance, covariance + power[:, None, None] * np.diag(~known))
    pack(window.noise.frames, unpack(other.noise.frames)[nearest] * known.any())
    mean = unpack(other.track.mean)[nearest][:, :, places] * known
    response = mean @ unpack(window.mix)[:, :, None]
    # An RTF that is far too faint at a new reference silences the beam, and so never sees speech that could mend it.
    lost = (abs(response) <= 0.4 * abs(mean).max(axis=2, keepdims=True)) & (abs(response - 1) > 0.01)
    pack(window.track.mean, np.where(lost, 1, mean / np.where(lost, 1, response)))
    pack(window.track.variance, np.where(lost[:, 0, 0], VAGUE, unpack(other.track.variance)[nearest]))
    window.track.drift[:] = other.track.drift
