"""Keeps the live source running: the engine thread, the settings, and reopening after a loss."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from streamvem import Settings
from streamvem.audio.devices import DeviceInfo, Format
from streamvem.audio.microphone import Microphone
from streamvem.audio.sources import Feed, Source
from streamvem.enhancer import require_live
from streamvem.spatial.presets import PRESETS, ArrayName
from streamvem_service.config import changed
from streamvem_service.live.engine import LiveEngine
from streamvem_service.live.hub import Hub
from streamvem_service.live.retry import retry_delay
from streamvem_service.options import DeviceChoice
from streamvem_service.recognition import Recognition, describes_array, preset_format, recognise
from streamvem_service.reports import CaptureStatus, StreamStatus

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_S = 2.0
# A preset is recognised only while these are unset, so whatever they hold later rests on it, and leaves with it.
_NO_ARRAY = {"array": None, "microphones": None, "geometry": None, "reference": 0, "focus": None}


@dataclass
class _Run:
    """One source, from when it is chosen until another is."""

    source: Source
    feed: Feed | None
    geometry: list[list[float]] | None = None
    declined: bool = False  # The user took the recognised preset away.
    advice: str | None = None
    stopped: threading.Event = field(default_factory=threading.Event)
    finished: threading.Event = field(default_factory=threading.Event)


class LiveCapture:
    """Any thread may use it. Its attributes are replaced whole, so reading them needs no lock."""

    def __init__(self, settings: Settings) -> None:
        self.hub = Hub()
        self.settings = require_live(settings)
        self.status = CaptureStatus()
        self.latency_ms: float | None = None
        self.dropped_samples = 0
        self.recognises = True
        self._recognised: ArrayName | None = None
        self._engine: LiveEngine | None = None
        self._run: _Run | None = None
        self._source_geometry: list[list[float]] | None = None
        self._silent_since: float | None = None
        self._engine_lock = threading.Lock()
        self._source_lock = threading.RLock()

    def report(self) -> StreamStatus:
        engine = self._engine
        report = engine.report if engine else StreamStatus()
        return report.model_copy(update={"dropped_samples": self.dropped_samples})

    def microphone(self, choice: DeviceChoice) -> Microphone:
        """That device as a source, which is opened in the format of its preset."""
        return Microphone(choice.device, choice.channels, choice.sample_rate, self._preset_format)

    def update(self, changes: Mapping[str, Any]) -> Settings:
        """Changes settings between two blocks. A bad value raises ValueError and changes nothing."""
        with self._engine_lock:
            settings = require_live(changed(self.settings, changes))
            if self._recognised and self._places_every_channel(settings):
                settings = settings.changed(array=None)
            if self._engine:
                self._engine.update(settings)
                self.latency_ms = self._engine.enhancer.latency_ms
            self.settings = settings
            if self._run and describes_array(settings):
                self._run.advice = None
            if self._run and self._recognised not in (None, settings.array):
                self._recognised, self._run.declined = None, True
                self.status = self.status.model_copy(update={"recognised": None})
        logger.info("Settings changed: %s", settings.model_dump_json(include=set(changes)))
        return settings

    def keep_trying(self, source: Source) -> None:
        """Switches to a source that may not be there yet."""
        with self._source_lock:
            self._close()
            self._wait_for(_Run(source, None))

    def switch(self, source: Source, geometry: list[list[float]] | None = None) -> CaptureStatus:
        """Switches to a source now. If it cannot be used, this raises and the present one goes on.

        A source's own `geometry` serves unless the user has set one, and is not passed on to the next source,
        nor is a focus that rests on it. The same goes for a preset that is recognised.
        """
        with self._source_lock:
            previous, run = self._run, _Run(source, None, geometry)
            if previous and source.name.casefold() in previous.source.name.casefold():
                self._close()  # A sound card can be opened only once.
            try:
                run.feed = feed = self._open(run)
            except (OSError, ValueError):
                if previous and not self._run:
                    self._wait_for(_Run(previous.source, None, previous.geometry, previous.declined))
                raise
            self._close()
            self._attach(run, feed)
            self._start(run)
            return self.status

    def stop(self) -> None:
        """Closes the source. No audio is published after this returns."""
        with self._source_lock:
            self._close()
            with self._engine_lock:
                if self._recognised:
                    self.settings, self._recognised = self._users_settings(), None

    def _close(self) -> None:
        with self._source_lock:
            run, self._run = self._run, None
            if run is None:
                return
            with self._engine_lock:
                run.stopped.set()
                self._detach(CaptureStatus())
            if run.feed:
                run.feed.stop()
            run.finished.wait(_STOP_TIMEOUT_S)

    def _places_every_channel(self, settings: Settings) -> bool:
        """Whether a geometry was given for the device's channels, and not for the microphones that a preset picks."""
        if settings.array != self._recognised or settings.microphones or not settings.geometry:
            return False
        return len(settings.geometry) == self.status.channels != len(settings.picked(len(settings.geometry)))

    def _users_settings(self) -> Settings:
        """Without what the source brought."""
        if self._recognised:
            return self.settings.changed(**_NO_ARRAY)
        if self._source_geometry and self.settings.geometry == self._source_geometry:
            return self.settings.changed(geometry=None, focus=self.settings.focus if self.settings.array else None)
        return self.settings

    def _preset_format(self, device: DeviceInfo) -> Format | None:
        return preset_format(device, self._users_settings(), self.recognises)

    def _settings_for(self, run: _Run, feed: Feed) -> tuple[Settings, Recognition]:
        settings, source, found = self._users_settings(), run.source, Recognition()
        if run.geometry and not (settings.geometry or settings.array or settings.microphones):
            return settings.changed(geometry=run.geometry, focus=self.settings.focus), found
        may_recognise = self.recognises and not run.declined and not describes_array(settings)
        if may_recognise and isinstance(source, Microphone) and not source.channels:
            found = recognise(source.hardware_name, feed.channels)
        if found.array:
            return self.settings if found.array == self._recognised else settings.changed(array=found.array), found
        return settings, found

    def _open(self, run: _Run) -> Feed:
        feed = run.source.open()
        try:
            LiveEngine(feed.channels, feed.sample_rate, self._settings_for(run, feed)[0], self.hub)
        except ValueError:
            feed.close()
            raise
        return feed

    def _wait_for(self, run: _Run) -> None:
        self.status = CaptureStatus(state="opening", name=run.source.name)
        self._start(run)

    def _start(self, run: _Run) -> None:
        self._run = run
        threading.Thread(target=self._keep_running, args=(run,), name="engine", daemon=True).start()

    def _keep_running(self, run: _Run) -> None:
        failures = 0
        while True:
            try:
                with closing(run.feed or run.source.open()) as feed:
                    if run.feed is None:
                        run.feed, failures = feed, 0
                        self._attach(run, feed)
                    self._pump(run, feed)
            except Exception as error:
                self._lose(run, error)
            run.feed, failures = None, failures + 1
            if run.stopped.wait(retry_delay(failures)):
                run.finished.set()
                return

    def _pump(self, run: _Run, feed: Feed) -> None:
        for block in feed.blocks():
            with self._engine_lock:
                if run.stopped.is_set() or self._engine is None:
                    return
                self.dropped_samples += block.dropped
                self._engine.process(block)
                # What the name told comes first, since it says more: which firmware is missing.
                advice = run.advice or self._engine.checkup.advice
                if is_news := advice != self.status.advice:
                    self.status = self.status.model_copy(update={"advice": advice})
            if is_news and advice:
                logger.warning("%s `streamvem doctor` says more.", advice)
            if block.dropped:
                logger.warning("Fell behind, and dropped %.0f ms of audio", 1000 * block.dropped / feed.sample_rate)

    def _attach(self, run: _Run, feed: Feed) -> None:
        with self._engine_lock:
            if run.stopped.is_set():
                return
            settings, found = self._settings_for(run, feed)
            self._engine = LiveEngine(feed.channels, feed.sample_rate, settings, self.hub)
            self._source_geometry, self._recognised, run.advice = run.geometry, found.array, found.advice
            if settings != self.settings:
                self.settings = settings
            self.latency_ms = self._engine.enhancer.latency_ms
            if self._silent_since is not None:
                self.hub.skip(time.monotonic() - self._silent_since)
                self._silent_since = None
            self.status = CaptureStatus(
                state="running",
                name=run.source.name,
                sample_rate=feed.sample_rate,
                channels=feed.channels,
                recognised=found.array,
                advice=found.advice,
            )
        logger.info("Capturing %r: %d channels at %d Hz", run.source.name, feed.channels, feed.sample_rate)
        if found.array:
            logger.info(
                "Recognised a %s by its name, and applied the preset %s. --no-recognise turns this off",
                PRESETS[found.array].title,
                found.array,
            )
        if found.advice:
            logger.warning("%s", found.advice)

    def _lose(self, run: _Run, error: Exception) -> None:
        status = CaptureStatus(state="lost", name=run.source.name, error=str(error))
        with self._engine_lock:
            if run.stopped.is_set() or status == self.status:
                return
            self._detach(status)
        unexpected = None if isinstance(error, OSError | ValueError) else error
        logger.error("Cannot capture %r, and will keep trying: %s", status.name, error, exc_info=unexpected)

    def _detach(self, status: CaptureStatus) -> None:
        if self._engine:
            self._silent_since = time.monotonic()
        self._engine, self.latency_ms, self.status = None, None, status
