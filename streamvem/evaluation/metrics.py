"""How close enhanced speech is to the clean speech. Signals are (samples,), aligned, at 16 kHz."""

from typing import Any, Literal

import numpy as np
import scipy.signal
from numpy.typing import NDArray
from pystoi import stoi

RATE = 16000
_LSD_WINDOW = 512
_LSD_RANGE_DB = 50


def si_sdr(clean: NDArray[Any], enhanced: NDArray[Any]) -> float:
    """Scale-invariant signal-to-distortion ratio, in dB."""
    clean, enhanced = clean.astype(float), enhanced.astype(float)
    kept = clean * (clean @ enhanced / (clean @ clean))
    error = enhanced - kept
    return float(10 * np.log10((kept @ kept + 1e-20) / (error @ error + 1e-20)))


def pesq(clean: NDArray[Any], enhanced: NDArray[Any], band: Literal["wb", "nb"] = "wb") -> float:
    """ITU-T P.862, wide-band or narrow-band, on the MOS-LQO scale."""
    from pesq import pesq as score  # it needs a C compiler to install, so the rest works without it

    return float(score(RATE, clean, enhanced, band))


def estoi(clean: NDArray[Any], enhanced: NDArray[Any]) -> float:
    """Extended short-time objective intelligibility, from 0 to 1."""
    return float(stoi(clean, enhanced, RATE, extended=True))


def lsd(clean: NDArray[Any], enhanced: NDArray[Any]) -> float:
    """Log-spectral distance in dB: the root mean square over frequency, averaged over 32 ms frames. Gain counts.

    Both spectrograms are floored 50 dB under the clean one's peak, so that what differs in silence has a limit.
    """
    stft = scipy.signal.ShortTimeFFT.from_window("hann", RATE, _LSD_WINDOW, _LSD_WINDOW // 2)
    wanted, got = (stft.spectrogram(signal.astype(float)) for signal in (clean, enhanced))
    floor = wanted.max() * 10 ** (-_LSD_RANGE_DB / 10) + 1e-30
    difference = 10 * np.log10(np.maximum(wanted, floor) / np.maximum(got, floor))
    return float(np.sqrt(np.mean(difference**2, axis=0)).mean())


def npm(true: NDArray[Any], estimate: NDArray[Any]) -> float:
    """Normalised projection misalignment in dB, of real or complex arrays of one shape, each taken as one vector.

    It is 20 log10(1 - cos^2) of the angle between them, as in (69) of Laufer and Gannot. Papers that take the norm
    of the projection error instead get half as many dB.
    """
    true, estimate = true.astype(complex), estimate.astype(complex)
    energies = np.vdot(true, true).real * np.vdot(estimate, estimate).real
    return float(20 * np.log10(max(1 - abs(np.vdot(true, estimate)) ** 2 / (energies or 1), 1e-15)))


def quality(clean: NDArray[Any], enhanced: NDArray[Any]) -> dict[str, float]:
    """Wide-band PESQ, extended STOI and SI-SDR."""
    return {measure.__name__: measure(clean, enhanced) for measure in (pesq, estoi, si_sdr)}
