"""How much of each source is left in an output."""

import numpy as np
import scipy.fft


def sir_db(output, wanted, unwanted, taps=512):
    """Signal-to-interference ratio: the output is fitted with a filtered copy of each source, and these compared."""
    length = scipy.fft.next_fast_len(len(output) + taps)
    heard, *sources = scipy.fft.rfft(np.array([output, wanted, unwanted], float), length)
    lags = np.arange(taps)[:, None] - np.arange(taps)
    gram = np.block([[scipy.fft.irfft(a.conj() * b, length)[lags] for b in sources] for a in sources])
    overlaps = np.concatenate([scipy.fft.irfft(a.conj() * heard, length)[:taps] for a in sources])
    filters = np.linalg.solve(gram + 1e-9 * gram[0, 0] * np.eye(2 * taps), overlaps)
    kept, leaked = (filters[part] @ gram[part, part] @ filters[part] for part in (slice(taps), slice(taps, None)))
    return 10 * np.log10(kept / leaked)
