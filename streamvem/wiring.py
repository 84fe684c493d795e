"""From the channels that arrive to the microphones that the engines use."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.samples import as_block
from streamvem.settings import ArraySettings
from streamvem.spatial.loopback import LoopbackFinder
from streamvem.spatial.presets import PRESETS

Chosen = TypeVar("Chosen", bound=ArraySettings)


class Wiring:
    """One stream's wiring. It raises ValueError, naming the fix, for settings that do not suit the channels."""

    def __init__(self, channels: int, settings: ArraySettings) -> None:
        self._channels = channels
        self._plan = picked, rotates = self._plan_of(settings)
        self._picked = None if picked == list(range(channels)) else np.array(picked)
        self._finder = LoopbackFinder(channels) if rotates else None
        self.microphones = len(picked)

    @property
    def picked(self) -> list[int]:
        """The channel of each microphone, as far as it is known by now."""
        return self._finder.microphones.tolist() if self._finder else self._plan[0]

    def suits(self, settings: ArraySettings) -> bool:
        """Whether other settings pick the same microphones, so that a stream can change to them and keep this."""
        return self._plan_of(settings) == self._plan

    def resolved(self, settings: Chosen) -> Chosen:
        """Settings that `suits` accepts, as they apply to the picked microphones alone."""
        return settings.resolved()

    def pick(self, block: ArrayLike) -> Floats:
        """The next (samples, channels) to contiguous (samples, microphones)."""
        audio = as_block(block, self._channels)
        if self._picked is None:
            return audio
        return self._finder.pick(audio) if self._finder else audio.take(self._picked, axis=1)

    def _plan_of(self, settings: ArraySettings) -> tuple[list[int], bool]:
        settings.check_channels(self._channels)
        rotates = settings.array is not None and PRESETS[settings.array].slots_rotate and not settings.microphones
        return settings.picked(self._channels), rotates
