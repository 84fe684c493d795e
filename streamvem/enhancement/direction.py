"""The talker's direction: that of the track which speaks most, or else that of the live engine's RTF."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamvem.enhancement.engine import Engine
from streamvem.jit.lanes import Floats
from streamvem.settings import Settings
from streamvem.spatial.direction import Location, locate
from streamvem.spatial.geometry import layout_of
from streamvem.spatial.hum import is_hum
from streamvem.status import Direction
from streamvem.tracking.tracker import Source

_LEAST_PRESENCE = 0.5
_TRACKED_PRESENCE, _JUST_HEARD_SECONDS = 0.05, 0.2  # enough for a talker whom the tracker hears
_LEAST_SNR_DB = -8.0  # faint clatter and birdsong raise the presence, but hardly the SNR


def direction_of(
    engine: Engine, settings: Settings, heard: Floats, used: list[int], sources: list[Source]
) -> Direction | None:
    """None while nobody speaks, or nobody within the focus. `heard` are all microphones' latest samples (N, count)."""
    status, sector = engine.status(), engine.controls.sector

    def inside(delays: NDArray[Any], azimuth: float | None) -> Direction | None:
        every = np.zeros(len(heard))
        every[used] = delays - delays[settings.reference]
        if sector and azimuth is not None and (azimuth := sector.reading(azimuth)) is None:
            return None
        return Direction(delays_s=every.tolist(), azimuth_deg=azimuth)

    present = status["speech_presence"] >= _LEAST_PRESENCE
    # A focus lowers the presence wherever a noise outside is louder, so then the tracker alone decides.
    if (status["speech_presence"] < _TRACKED_PRESENCE and not sector) or status["snr_db"] < _LEAST_SNR_DB:
        return None
    if is_hum(heard[used].T, engine.structure.framing.sample_rate):
        return None
    for source in sorted(sources, key=lambda source: -source.recent):
        speaks = source.id and (source.sounds if present else source.silent_s < _JUST_HEARD_SECONDS)
        if speaks and (direction := inside(source.delays, source.azimuth)):
            return direction
    if not present:
        return None
    delays, azimuth, agreement = _locate_rtf(engine, settings)
    return inside(delays, None if math.isnan(azimuth) else azimuth) if agreement > 0 else None


def _locate_rtf(engine: Engine, settings: Settings) -> Location:
    rtf, trust = engine.rtf()
    hz = np.arange(1, len(rtf) + 1) * engine.structure.framing.bin_hz
    layout = layout_of(settings.geometry) if settings.geometry else None
    return locate(rtf, hz, layout, trust, settings.reference)
