"""How close enhanced speech is to the clean speech. Signals are (samples,), aligned, at 16 kHz."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pystoi import stoi

RATE = 16000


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


def quality(clean: NDArray[Any], enhanced: NDArray[Any]) -> dict[str, float]:
    """Wide-band PESQ, extended STOI and SI-SDR."""
    return {measure.__name__: measure(clean, enhanced) for measure in (pesq, estoi, si_sdr)}
