"""Real FFTs inside kernels, by Rocket-FFT. SciPy has the same transforms, but takes longer to call than they to run.

Rows are transformed several at a time in vectors, and the rest alone, and the two ways may round differently. So
callers take one frame at a time. Else the last bit would depend on their blocks, and 8-bit rounding would magnify it.
"""

import numpy as np
import rocket_fft

from streamvem.jit.compiled import inlined
from streamvem.jit.lanes import Complexes, Floats

_ALONG_ROWS = np.array([1])


@inlined
def rfft(rows: Floats, out: Complexes) -> None:
    """out[n, k] = sum of rows[n, t] exp(-2 pi i k t / T), for rows (N, T) and out (N, T // 2 + 1)."""
    rocket_fft.r2c(rows, out, _ALONG_ROWS, True, 1.0, 1)


@inlined
def irfft(spectra: Complexes, out: Floats) -> None:
    """The inverse of `rfft`."""
    rocket_fft.c2r(spectra, out, _ALONG_ROWS, False, 1 / out.shape[1], 1)
