"""First estimates of the speech, from the live engine run three ways over a recording.

Each run errs at other moments: one starts cold, one starts from what that learned and frames the audio half a hop
later, and one runs backwards, so that it meets a new talker or a new place from the other side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvem.dsp.lanes import Floats, pack
from streamvem.dsp.stft import Framing, istft, stft
from streamvem.pipeline import Pipeline
from streamvem.settings import Settings
from streamvem.vem.window import VAGUE

_MOVING_DRIFT = 0.005
_BACKWARD_SHARE = 0.6  # against 1 for a forward run
_NOISY_DB, _QUIET_DB = 8, 16  # reversed speech is strange to the prior, so that run helps only in noise
_OVER_FLOOR_DB = 14, 20  # likewise, for a quiet room whose reverberation passes for noise
_POSTERIOR_SHARE = 0.8
_CAUTION = 0.3  # where estimates differ, the louder one more often holds noise than the quieter one lacks speech


class Guide(NamedTuple):
    estimates: list[Floats]  # each (samples,), at the reference microphone
    shares: list[float]
    drift: float  # the geometric mean of the live engine's

    @property
    def speech(self) -> Floats:
        return np.asarray(np.average(self.estimates, axis=0, weights=self.shares), np.float32)

    def blended_with(self, posterior_mean: Floats, sample_rate: int) -> Floats:
        """A mean of all the estimates in each bin of each frame, with weights share / magnitude^caution."""
        framing = Framing.nearest(sample_rate, 32, 4)
        spectra = stft(np.stack([*self.estimates, posterior_mean], axis=1), framing)
        weights = np.array([*self.shares, _POSTERIOR_SHARE], np.float32)[:, None] * (abs(spectra) + 1e-20) ** -_CAUTION
        return istft((spectra * weights).sum(axis=1) / weights.sum(axis=1), framing, len(posterior_mean))


def _run(pipeline: Pipeline, audio: Floats, pulse: Callable[[], None]) -> tuple[Floats, float]:
    """The output and the drift."""
    pieces, drifts, step = [], [], pipeline.analysis.largest_block
    for at in range(0, len(audio), step):
        pulse()
        pieces.append(pipeline.process(np.ascontiguousarray(audio[at : at + step])))
        drifts.append(pipeline.engine.drift)
    return np.concatenate([*pieces, pipeline.drain()]), float(np.exp(np.log(drifts).mean()))


def _noisiness(heard: Floats, speech: Floats, sample_rate: int) -> float:
    """From 0 to 1, by how much the engine removed and by how deep the pauses are."""
    kept, removed = (np.var(part, dtype=float) + 1e-30 for part in (speech, heard - speech))
    frames = np.array_split(heard, max(len(heard) * 32 // sample_rate, 1))
    powers = np.array([np.var(frame, dtype=float) for frame in frames]) + 1e-30
    by_removal = np.interp(10 * np.log10(kept / removed), (_NOISY_DB, _QUIET_DB), (1, 0))
    by_pauses = np.interp(10 * np.log10(powers.mean() / np.percentile(powers, 10)), _OVER_FLOOR_DB, (1, 0))
    return float(by_removal * by_pauses)


def find_guide(audio: Floats, sample_rate: int, settings: Settings, pulse: Callable[[], None]) -> Guide:
    """For audio (samples, channels). `pulse` is called now and then, and may raise to stop."""
    live = settings.changed(mode="live", window_ms=None, hop_ms=None, output="listen", max_attenuation_db=100)
    first, second, third = (Pipeline(audio.shape[1], sample_rate, live) for _ in range(3))
    cold, cold_drift = _run(first, audio, pulse)
    second.adopt(first)
    if cold_drift > _MOVING_DRIFT:  # the talker's last place says nothing of the first
        pack(second.engine.state.window.track.variance, VAGUE)
    shift = round(sample_rate * live.frame_ms / (2000 * live.overlap))
    warm, drift = _run(second, np.pad(audio, ((shift, 0), (0, 0))), pulse)
    guide = Guide([cold, warm[shift:]], [1, 1], drift)
    # A focus finds the direct sound by its onsets, and backwards the echoes come first.
    if not settings.focus and (share := _BACKWARD_SHARE * _noisiness(audio[:, settings.reference], cold, sample_rate)):
        guide.estimates.append(_run(third, audio[::-1], pulse)[0][::-1])
        guide.shares.append(share)
    return guide
