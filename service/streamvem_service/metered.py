"""Engines that also keep their load, and an enhancer its microphones' health."""

import time
from collections.abc import Callable

from streamvem import Enhancer, SeparationSettings, Separator, Settings
from streamvem.dsp.pcm import Samples
from streamvem.separation.settings import Talkers
from streamvem_service.messages import SeparationReport, StatusReport
from streamvem_service.reports import MicrophoneStatus, StreamStatus

_SILENT_DB = -90.0
_CLIPPING_HOLD_S = 1.0
_LOAD_AVERAGING_S = 2.0


class _Timed:
    sample_rate: int
    process: Callable[..., Samples]
    _load = 0.0

    def timed_process(self, block: Samples) -> Samples:
        """`process`, counted towards the load."""
        started = time.perf_counter()
        out = self.process(block)
        duration_s = len(block) / self.sample_rate
        spent_s = time.perf_counter() - started
        self._load += (spent_s - self._load * duration_s) / max(_LOAD_AVERAGING_S, duration_s)
        return out


class MeteredEnhancer(Enhancer, _Timed):
    """An `Enhancer` with a fuller report."""

    def __init__(self, channels: int, sample_rate: int, settings: Settings) -> None:
        super().__init__(channels, sample_rate, **settings.model_dump())
        self._clipped = [0] * channels
        self._clipping_until = [0.0] * channels

    def report(self) -> StreamStatus:
        """The engine's status, whole, with what follows from it."""
        status = self.status()
        now_s = status.samples_in / self.sample_rate
        microphones = []
        for index, (level_db, clipped) in enumerate(zip(status.input_db, status.clipped_samples, strict=True)):
            if clipped > self._clipped[index]:
                self._clipping_until[index] = now_s + _CLIPPING_HOLD_S
            clipping = now_s < self._clipping_until[index]
            microphones.append(
                MicrophoneStatus(
                    level_db=level_db, health="clipping" if clipping else "silent" if level_db < _SILENT_DB else "ok"
                )
            )
        self._clipped = status.clipped_samples
        return StreamStatus(engine=status, microphones=microphones, load=self._load)

    def status_message(self) -> StatusReport:
        return StatusReport(**dict(self.report()))


class MeteredSeparator(Separator, _Timed):
    """A `Separator` that reports its load."""

    def __init__(self, channels: int, sample_rate: int, talkers: Talkers, settings: SeparationSettings) -> None:
        super().__init__(channels, sample_rate, talkers, **settings.model_dump())

    def status_message(self) -> SeparationReport:
        return SeparationReport(engine=self.status(), load=self._load)
