"""Telling a talker from a strong echo of another, which the votes take for a talker in a place of its own."""

import numpy as np

from streamvem.dsp.lanes import Floats
from streamvem.dsp.stft import Framing, stft

_FIRST_BIN, _BANDS, _BINS_A_BAND = 4, 4, 30  # 125 Hz to 3.9 kHz
# Two talkers' envelopes correlate up to the first, and up to the sum on a pair, whose outputs share more reverberation.
_ONE_VOICE, _ON_A_PAIR = 0.35, 0.35


def echo_among(separated: Floats, sample_rate: int, microphones: int, first_suspect: int) -> int | None:
    """The last output of (samples, outputs), from `first_suspect` on, whose loudness follows an earlier one's."""
    spectra = stft(separated, Framing.nearest(sample_rate, 32, 2))[:, :, _FIRST_BIN:][:, :, : _BANDS * _BINS_A_BAND]
    envelopes = np.square(abs(spectra)).reshape(len(spectra), -1, _BANDS, _BINS_A_BAND).sum(axis=3) ** 0.3
    envelopes -= envelopes.mean(axis=0)
    envelopes /= np.linalg.norm(envelopes, axis=0) + 1e-30
    correlations = np.tril(np.einsum("tib,tjb->ij", envelopes, envelopes) / _BANDS, -1)
    echoes = np.flatnonzero(correlations.max(axis=1) > _ONE_VOICE + _ON_A_PAIR / (microphones - 1))
    return int(echoes[-1]) if len(echoes) and echoes[-1] >= first_suspect else None
