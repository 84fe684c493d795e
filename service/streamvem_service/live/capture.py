"""Keeps the live source running: the engine thread, the settings, and reopening after a loss."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from streamvem import Settings
from streamvem.audio.sources import Feed, Source
from streamvem.enhancer import require_live
from streamvem_service.config import changed
from streamvem_service.live.engine import LiveEngine
from streamvem_service.live.hub import Hub
from streamvem_service.live.retry import retry_delay
from streamvem_service.reports import CaptureStatus, StreamStatus

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_S = 2.0


@dataclass
class _Run:
    """One source, from when it is chosen until another is."""

    source: Source
    feed: Feed | None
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

    def update(self, changes: Mapping[str, Any]) -> Settings:
        """Changes settings between two blocks. A bad value raises ValueError and changes nothing."""
        with self._engine_lock:
            settings = require_live(changed(self.settings, changes))
            if self._engine:
                self._engine.enhancer.update(**settings.model_dump())
                self.latency_ms = self._engine.enhancer.latency_ms
            self.settings = settings
        logger.info("Settings changed: %s", settings.model_dump_json(include=set(changes)))
        return settings

    def keep_trying(self, source: Source) -> None:
        """Switches to a source that may not be there yet."""
        with self._source_lock:
            self.stop()
            self.status = CaptureStatus(state="opening", name=source.name)
            self._start(_Run(source, None))

    def switch(self, source: Source, geometry: list[list[float]] | None = None) -> CaptureStatus:
        """Switches to a source now. If it cannot be used, this raises and the present one goes on.

        A source's own `geometry` serves unless the user has set one, and is not passed on to the next source,
        nor is a focus that rests on it.
        """
        with self._source_lock:
            changes: dict[str, Any] = {}
            if self.settings.geometry in (None, self._source_geometry):
                changes = {"geometry": geometry, "focus": self.settings.focus if geometry else None}
            previous = self._run
            if previous and source.name.casefold() in previous.source.name.casefold():
                self.stop()  # A sound card can be opened only once.
            try:
                feed = self._open(source, self.settings.changed(**changes))
            except (OSError, ValueError):
                if previous and not self._run:
                    self.keep_trying(previous.source)
                raise
            self.stop()
            with self._engine_lock:
                self._source_geometry = geometry
                if (settings := self.settings.changed(**changes)) != self.settings:
                    self.settings = settings
            run = _Run(source, feed)
            self._attach(run, feed)
            self._start(run)
            return self.status

    def stop(self) -> None:
        """Closes the source. No audio is published after this returns."""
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

    def _open(self, source: Source, settings: Settings) -> Feed:
        feed = source.open()
        try:
            LiveEngine(feed.channels, feed.sample_rate, settings, self.hub)
        except ValueError:
            feed.close()
            raise
        return feed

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
            if block.dropped:
                logger.warning("Fell behind, and dropped %.0f ms of audio", 1000 * block.dropped / feed.sample_rate)

    def _attach(self, run: _Run, feed: Feed) -> None:
        with self._engine_lock:
            if run.stopped.is_set():
                return
            self._engine = LiveEngine(feed.channels, feed.sample_rate, self.settings, self.hub)
            self.latency_ms = self._engine.enhancer.latency_ms
            if self._silent_since is not None:
                self.hub.skip(time.monotonic() - self._silent_since)
                self._silent_since = None
            self.status = CaptureStatus(
                state="running", name=run.source.name, sample_rate=feed.sample_rate, channels=feed.channels
            )
        logger.info("Capturing %r: %d channels at %d Hz", run.source.name, feed.channels, feed.sample_rate)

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
