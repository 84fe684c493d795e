"""First estimates of the speech, from the live engine run three ways over a recording.

Each run errs at other moments: one starts cold, one starts from what that learned and frames the audio half a hop
later, and one runs backwards, so that it meets a new talker or a new place from the other side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvem.chain.chain import Chain
from streamvem.chain.stage import Block, Findings, Stage
from streamvem.dsp.buffer import AudioBuffer
from streamvem.dsp.stft import Framing, istft, stft
from streamvem.enhancement.live import LiveEnhancement
from streamvem.jit.lanes import Floats
from streamvem.settings import Settings

_STILL_DRIFT = 0.012  # less suits a still talker, and trails a slow walk, which hardly raises the live drift
_MOVEMENT = 0.003  # of drift, over that at rest
_BACKWARD_SHARE = 0.6  # against 1 for a forward run
_NOISY_DB, _QUIET_DB = 8, 16  # reversed speech is strange to the prior, so that run helps only in noise
_OVER_FLOOR_DB = 14, 20  # likewise, for a quiet room whose reverberation passes for noise
_POSTERIOR_SHARE = 0.8
_CAUTION = 0.3  # where estimates differ, the louder one more often holds noise than the quieter one lacks speech


class Guide(NamedTuple):
    estimates: list[Floats]  # each (samples,), at the reference microphone
    shares: list[float]
    drift: float  # the geometric mean of the live engine's, moved so that it rests at `_resting_drift`
    findings: Findings

    @property
    def speech(self) -> Floats:
        return np.asarray(np.average(self.estimates, axis=0, weights=self.shares), np.float32)

    def blended_with(self, posterior_mean: Floats, sample_rate: int) -> Floats:
        """A mean of all the estimates in each bin of each frame, with weights share / magnitude^caution."""
        framing = Framing.nearest(sample_rate, 32, 4)
        spectra = stft(np.stack([*self.estimates, posterior_mean], axis=1), framing)
        weights = np.array([*self.shares, _POSTERIOR_SHARE], np.float32)[:, None] * (abs(spectra) + 1e-20) ** -_CAUTION
        blend = np.asarray((spectra * weights).sum(axis=1) / weights.sum(axis=1), np.complex64)
        return istft(blend, framing, len(posterior_mean))


class _Source(Stage):
    """The segment has been through the front end, so its channels go straight to the core."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._buffer = AudioBuffer(channels, sample_rate)

    def process(self, block: Block) -> None:
        self._buffer.append(block.audio)
        block.buffer = self._buffer


class _Log(Stage):
    def __init__(self) -> None:
        self.findings: list[Findings] = []

    def process(self, block: Block) -> None:
        self.findings += [block.findings] if block.findings else []


def _resting_drift(core: LiveEnhancement) -> float:
    """A prior may keep its own higher, to meet a new talker sooner."""
    return min(core.least_drift, _STILL_DRIFT)


def _run(core: LiveEnhancement, audio: Floats, sample_rate: int, pulse: Callable[[], None]) -> Guide:
    log, pieces = _Log(), []
    chain = Chain(audio.shape[1], sample_rate, [_Source(audio.shape[1], sample_rate), core, log])
    for at in range(0, len(audio), sample_rate):
        pulse()
        pieces.append(chain.process(audio[at : at + sample_rate]))
    out = np.concatenate([*pieces, chain.flush()])[:, 0]
    drifts = np.concatenate([each.drift for each in log.findings if each.drift is not None])
    findings = log.findings[0]._replace(speech=np.concatenate([each.speech for each in log.findings]), drift=None)
    above = float(np.exp(np.log(drifts[drifts > 0]).mean())) - core.least_drift
    return Guide([out], [1], above + _resting_drift(core), findings)


def _noisiness(heard: Floats, speech: Floats, sample_rate: int) -> float:
    """From 0 to 1, by how much the engine removed and by how deep the pauses are."""
    kept, removed = (np.var(part, dtype=float) + 1e-30 for part in (speech, heard - speech))
    frames = np.array_split(heard, max(len(heard) * 32 // sample_rate, 1))
    powers = np.array([np.var(frame, dtype=float) for frame in frames]) + 1e-30
    by_removal = np.interp(10 * np.log10(kept / removed), (_NOISY_DB, _QUIET_DB), (1, 0))
    by_pauses = np.interp(10 * np.log10(powers.mean() / np.percentile(powers, 10)), _OVER_FLOOR_DB, (1, 0))
    return float(by_removal * by_pauses)


def find_guide(
    audio: Floats, echo: Floats | None, sample_rate: int, settings: Settings, pulse: Callable[[], None]
) -> Guide:
    """For audio (samples, microphones) and any echo channels. `pulse` is called now and then, and may raise to stop.

    The paper's systems need only the findings, so for them it stops after the first run.
    """
    live = settings.changed(mode="live", window_ms=None, hop_ms=None, output="listen", max_attenuation_db=100)
    channels = audio if echo is None else np.hstack([audio, echo])
    first = LiveEnhancement(audio.shape[1], sample_rate, live)
    cold = _run(first, channels, sample_rate, pulse)
    if settings.preset != "guided":
        return cold
    # Where a talker ends a walk says nothing of where it began.
    second = first.successor(live, same_place=cold.drift <= _resting_drift(first) + _MOVEMENT)
    shift = round(sample_rate * live.frame_ms / (2000 * live.overlap))
    warm = _run(second, np.pad(channels, ((shift, 0), (0, 0))), sample_rate, pulse)
    guide = Guide([cold.estimates[0], warm.estimates[0][shift:]], [1, 1], warm.drift, cold.findings)
    # Backwards, reflections come before their sound, which misleads a focus, and so does an echo before its playback.
    noisiness = _noisiness(audio[:, settings.reference], cold.estimates[0], sample_rate)
    if noisiness and not settings.focus and echo is None:
        backwards = _run(LiveEnhancement(audio.shape[1], sample_rate, live), audio[::-1], sample_rate, pulse)
        guide.estimates.append(backwards.estimates[0][::-1])
        guide.shares.append(_BACKWARD_SHARE * noisiness)
    return guide
