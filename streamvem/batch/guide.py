"""A first estimate of the speech, from the live engine run three ways over a recording.

Each run errs at other moments: one starts cold, one starts from what that learned and frames the audio half a hop
later, and one runs backwards, so that it meets a new talker or a new place from the other side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvem.dsp.lanes import Floats
from streamvem.pipeline import Pipeline
from streamvem.settings import Settings

_SHARES = np.array([0.35, 0.4, 0.25], np.float32)  # cold, warm, backwards


class Guide(NamedTuple):
    speech: Floats  # (samples,) at the reference microphone
    drift: float  # the geometric mean of the live engine's


def _run(pipeline: Pipeline, audio: Floats, pulse: Callable[[], None]) -> Guide:
    pulse()
    pieces, drifts, step = [], [], pipeline.analysis.largest_block
    for at in range(0, len(audio), step):
        pieces.append(pipeline.process(np.ascontiguousarray(audio[at : at + step])))
        drifts.append(pipeline.engine.drift)
    return Guide(np.concatenate([*pieces, pipeline.drain()]), float(np.exp(np.log(drifts).mean())))


def find_guide(audio: Floats, sample_rate: int, settings: Settings, pulse: Callable[[], None]) -> Guide:
    """For audio (samples, channels). `pulse` is called now and then, and may raise to stop."""
    live = settings.changed(mode="live", window_ms=None, hop_ms=None, output="listen", max_attenuation_db=100)
    first, second, third = (Pipeline(audio.shape[1], sample_rate, live) for _ in _SHARES)
    cold = _run(first, audio, pulse)
    second.adopt(first)
    shift = round(sample_rate * live.frame_ms / (2000 * live.overlap))
    warm = _run(second, np.pad(audio, ((shift, 0), (0, 0))), pulse)
    backwards = _run(third, audio[::-1], pulse)
    return Guide(_SHARES @ np.stack([cold.speech, warm.speech[shift:], backwards.speech[::-1]]), warm.drift)
