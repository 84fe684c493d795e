"""Enhances the live source and publishes it beside the raw reference microphone."""

import logging
from collections import deque

import numpy as np

from streamvem import Settings
from streamvem.audio.sources import Block
from streamvem.dsp.pcm import Samples
from streamvem.wiring import Wiring
from streamvem_service.live.checkup import Checkup
from streamvem_service.live.hub import Hub
from streamvem_service.metered import MeteredEnhancer
from streamvem_service.reports import MicrophoneStatus

logger = logging.getLogger(__name__)

_REPORT_INTERVAL_S = 0.05


class LiveEngine:
    """One opening of the source. `report` is a recent snapshot, which any thread may read."""

    def __init__(self, channels: int, sample_rate: int, settings: Settings, hub: Hub) -> None:
        self.enhancer = MeteredEnhancer(channels, sample_rate, settings)
        self.report = self.enhancer.report()
        self.checkup = Checkup(sample_rate)
        self._wiring = Wiring(channels, settings)
        self._hub = hub
        self._raw: Samples = np.zeros(0, np.float32)
        self._published = 0
        self._unreported = 0
        self._drops: deque[tuple[int, int]] = deque()

    def update(self, settings: Settings) -> None:
        self.enhancer.update(**settings.model_dump())
        if not self._wiring.suits(settings):
            self._wiring, self.checkup = Wiring(self.enhancer.channels, settings), Checkup(self.enhancer.sample_rate)

    def process(self, block: Block) -> None:
        rate = self.enhancer.sample_rate
        if block.dropped:
            self._drops.append((self._published + len(self._raw), block.dropped))
        enhanced = self.enhancer.timed_process(block.audio)
        microphones = self._wiring.pick(block.audio)
        raw = np.concatenate([self._raw, microphones[:, self.enhancer.settings.reference]])
        pair, self._raw = np.stack([enhanced, raw[: len(enhanced)]], axis=1), raw[len(enhanced) :]
        pair[~np.isfinite(pair)] = 0
        start, self._published = self._published, self._published + len(pair)
        # A drop reaches the output one latency after it happened, usually in the middle of a block.
        while self._drops and self._drops[0][0] < self._published:
            position, length = self._drops.popleft()
            self._hub.publish(pair[: position - start], rate)
            self._hub.skip(length / rate)
            pair, start = pair[position - start :], position
        self._hub.publish(pair, rate)
        self.checkup.hear(block.audio, self._wiring.picked)
        self._unreported += len(block.audio)
        if self._unreported >= _REPORT_INTERVAL_S * rate:
            before, self.report, self._unreported = self.report, self.enhancer.report(), 0
            _log_changes(before.microphones, self.report.microphones)


def _log_changes(before: list[MicrophoneStatus], now: list[MicrophoneStatus]) -> None:
    for index, (old, new) in enumerate(zip(before, now, strict=False)):
        if old.in_use and not new.in_use:
            logger.warning("Microphone %d is left out: %s. `streamvem doctor` says more", index, new.health)
        elif new.in_use and not old.in_use:
            logger.info("Microphone %d is back in use", index)
