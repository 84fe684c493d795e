"""Whether someone speaks, and from where, read from the live engine's state when asked."""

import math

import numpy as np

from streamvem.dsp.lanes import unpack
from streamvem.pipeline import Pipeline
from streamvem.spatial.direction import locate
from streamvem.spatial.geometry import layout_of
from streamvem.spatial.hum import is_hum
from streamvem.status import Direction

_LEAST_PRESENCE = 0.5
_LEAST_SNR_DB = -8.0  # faint clatter and birdsong raise the presence, but hardly the SNR
_LEAD = 2.5
_CERTAIN = 0.02  # a bin whose channel has less variance is trusted no more for it


def direction_of(pipeline: Pipeline, sample_rate: int) -> Direction | None:
    """None while nobody speaks, or nobody within the focus."""
    engine, window, settings = pipeline.engine, pipeline.engine.state.window, pipeline.settings
    if engine.speech_presence < _LEAST_PRESENCE or engine.snr_db < _LEAST_SNR_DB:
        return None
    if is_hum(pipeline.analysis.latest(pipeline.latency)[:, pipeline.used], sample_rate):
        return None
    mean, variance = unpack(window.track.mean)[:, 0], unpack(window.track.variance)
    # The track trails a moving talker, and its recent steps point at where the talker is by now.
    channel = mean + unpack(window.track.heading) * (_LEAD * np.linalg.norm(mean, axis=1, keepdims=True))
    hz = np.arange(1, len(mean) + 1) / (window.hop_seconds * settings.overlap)
    layout = layout_of(settings.geometry) if settings.geometry else None
    delays, azimuth, agreement = locate(channel, hz, layout, 1 / (variance + _CERTAIN), settings.reference)
    if not agreement > 0:
        return None
    every = np.zeros(len(pipeline.analysis.ring))
    every[pipeline.used] = delays
    if math.isnan(azimuth):
        return Direction(delays_s=every.tolist(), azimuth_deg=None)
    heard = engine.sector.reading(azimuth) if engine.sector else azimuth
    return None if heard is None else Direction(delays_s=every.tolist(), azimuth_deg=heard)
