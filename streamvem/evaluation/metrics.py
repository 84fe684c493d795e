"""How close enhanced speech is to the clean speech. Signals are (samples,), aligned, at 16 kHz."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
import scipy.signal
from numpy.typing import NDArray
from pystoi import stoi

RATE = 16000
_PESQ_SAMPLES = 20 * RATE  # the reference code overruns its table of 50 utterances on longer speech
_LSD_WINDOW = 512
_LSD_RANGE_DB = 50


def si_sdr(clean: NDArray[Any], enhanced: NDArray[Any]) -> float:
    """Scale-invariant signal-to-distortion ratio, in dB."""
    clean, enhanced = clean.astype(float), enhanced.astype(float)
    kept = clean * (clean @ enhanced / (clean @ clean))
    error = enhanced - kept
    return float(10 * np.log10((kept @ kept + 1e-20) / (error @ error + 1e-20)))


def pesq(clean: NDArray[Any], enhanced: NDArray[Any], band: Literal["wb", "nb"] = "wb") -> float:
    """ITU-T P.862, wide-band or narrow-band, on the MOS-LQO scale. Past 20 s, the mean of equal pieces with speech."""
    import pesq as p862  # it needs a C compiler to install, so the rest works without it

    count, scores = -(-len(clean) // _PESQ_SAMPLES), []
    for wanted, got in zip(np.array_split(clean, count), np.array_split(enhanced, count), strict=True):
        # PESQ levels each piece, and would take the hiss in a long pause for speech.
        if wanted.std() > 0.03 * clean.std():
            if not got.any():
                raise ValueError("PESQ cannot score digital silence where the clean signal has speech. Cut that part.")
            with suppress(p862.NoUtterancesError):
                scores.append(p862.pesq(RATE, wanted, got, band))
    if not scores:
        raise ValueError("PESQ finds no speech in the clean signal. Check that it is the right one.")
    return float(np.mean(scores))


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
