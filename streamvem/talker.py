"""Whether someone speaks, and from where, read from the live engine's state when asked."""

import math

import numpy as np

from streamvem.dsp.lanes import unpack
from streamvem.engine import Engine
from streamvem.settings import Settings
from streamvem.spatial.direction import locate
from streamvem.spatial.geometry import layout_of
from streamvem.status import Direction
from streamvem.vem.window import Window

_LEAST_PRESENCE = 0.5
_LEAST_SNR_DB = -8.0  # faint clatter and birdsong raise the presence, but hardly the SNR
_LEAST_DIFFERENCE = 1e-4  # of the power: sound through the air differs more between microphones than mains hum does
_LEAD = 2.5
_CERTAIN = 0.02  # a bin whose channel has less variance is trusted no more for it


def direction_of(engine: Engine, settings: Settings) -> Direction | None:
    """None while nobody speaks."""
    window = engine.state.window
    if engine.speech_presence < _LEAST_PRESENCE or engine.snr_db < _LEAST_SNR_DB or _is_common(window):
        return None
    mean, variance = unpack(window.track.mean)[:, 0], unpack(window.track.variance)
    # The track trails a moving talker, and its recent steps point at where the talker is by now.
    channel = mean + unpack(window.track.heading) * (_LEAD * np.linalg.norm(mean, axis=1, keepdims=True))
    hz = np.arange(1, len(mean) + 1) / (window.hop_seconds * settings.overlap)
    layout = layout_of(settings.geometry) if settings.geometry else None
    delays, azimuth, agreement = locate(channel, hz, layout, 1 / (variance + _CERTAIN), settings.reference)
    if not agreement > 0:
        return None
    return Direction(delays_s=delays.tolist(), azimuth_deg=None if math.isnan(azimuth) else azimuth)


def _is_common(window: Window) -> bool:
    """Whether all microphones carry one signal in the window's frames."""
    frames = np.asarray(window.frames.x)
    values = frames.view(np.float32).reshape(*frames.shape, -1)
    differences = values[:, :, 1:] - values[:, :, :-1]
    return bool(np.vdot(differences, differences) <= _LEAST_DIFFERENCE * np.vdot(values, values))
