"""A stretch of audio under examination."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

FRAME_SECONDS = 0.064
_HIGHEST_HZ = 7000


def hann(length: int) -> NDArray[np.float32]:
    return np.hanning(length + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class Sample:
    """Finite `audio` (samples, N), and the input's channel that each of its columns is."""

    audio: NDArray[np.float32]
    sample_rate: int
    channels: list[int]

    def without(self, channels: list[int]) -> Self:
        kept = [column for column, channel in enumerate(self.channels) if channel not in channels]
        if len(kept) == len(self.channels):
            return self
        return type(self)(self.audio[:, kept], self.sample_rate, [self.channels[column] for column in kept])

    def where(self, chosen: ArrayLike) -> list[int]:
        """The channels of the columns that are true."""
        return [self.channels[column] for column in np.flatnonzero(chosen)]

    @cached_property
    def hz(self) -> NDArray[Any]:
        """(bins,) those of `spectra`."""
        hz = np.fft.rfftfreq(round(FRAME_SECONDS * self.sample_rate), 1 / self.sample_rate)
        return hz[hz < min(_HIGHEST_HZ, 0.44 * self.sample_rate)]

    @cached_property
    def spectra(self) -> NDArray[np.complex64]:
        """(bins, frames, N), in the band of speech."""
        length = round(FRAME_SECONDS * self.sample_rate)
        window, frames = hann(length), self.frames(length, length // 2)
        return np.stack([scipy.fft.rfft(each * window)[:, : len(self.hz)].T.copy() for each in frames], axis=2)

    def frames(self, length: int, hop: int) -> NDArray[np.float32]:
        """A view, (N, frames, length)."""
        return sliding_window_view(self.audio.T, length, axis=1)[:, ::hop]

    def covariances(self, low_hz: float, high_hz: float) -> NDArray[Any]:
        """(bins, N, N) within a band."""
        band = self.spectra[slice(*np.searchsorted(self.hz, [low_hz, high_hz]))].astype(complex)
        return np.asarray(band.transpose(0, 2, 1) @ band.conj())

    @cached_property
    def kinship(self) -> NDArray[Any]:
        """(N, N) from -1 to 1: how alike the channels are in the bass, where a small array hears almost one signal."""
        covariances = self.covariances(100, 450).real
        sizes = np.sqrt(np.einsum("fnn->fn", covariances)) + 1e-15
        return np.asarray((covariances / (sizes[:, :, None] * sizes[:, None])).mean(axis=0))
