"""From the channels that arrive to the microphones that the engines use."""

from typing import TypeVar

from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.samples import as_block
from streamvem.settings import ArraySettings

Chosen = TypeVar("Chosen", bound=ArraySettings)


class Wiring:
    """One stream's wiring. It raises ValueError, naming the fix, for settings that do not suit the channels."""

    def __init__(self, channels: int, settings: ArraySettings) -> None:
        settings.check_channels(channels)
        self._channels = channels
        self.microphones = channels

    def suits(self, settings: ArraySettings) -> bool:
        """Whether other settings pick the same microphones, so that a stream can change to them and keep this."""
        settings.check_channels(self._channels)
        return True

    def resolved(self, settings: Chosen) -> Chosen:
        """Settings that `suits` accepts, as they apply to the picked microphones alone."""
        return settings

    def pick(self, block: ArrayLike) -> Floats:
        """The next (samples, channels) to contiguous (samples, microphones)."""
        return as_block(block, self._channels)
