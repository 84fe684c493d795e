"""The core for live enhancement: the engine, on the microphones that are in use."""

from contextlib import AbstractContextManager
from typing import Any

from streamvem.chain.selection import Selection, every_microphone
from streamvem.chain.spectral import SpectralStage
from streamvem.chain.stage import Block, Findings
from streamvem.dsp.samples import decibels
from streamvem.dsp.stft import Framing
from streamvem.enhancement.advice import Adviser
from streamvem.enhancement.blend import shares_for
from streamvem.enhancement.direction import direction_of
from streamvem.enhancement.engine import PRIORS, Controls, Engine, Structure
from streamvem.enhancement.virtual_reference import VirtualReference
from streamvem.jit.compiled import undone
from streamvem.jit.lanes import Complexes
from streamvem.priors.interface import Prior
from streamvem.settings import Settings
from streamvem.spatial.geometry import layout_of
from streamvem.spatial.sector import Sector
from streamvem.tracking.tracker import TalkerTracker, in_use
from streamvem.vem.window import forget_place

_STRUCTURAL = {"prior", "reference", "lag", "buffer_frames", "window_ms", "hop_ms"}  # these take a new engine


class LiveEnhancement(SpectralStage):
    """`prior` replaces the one that the settings name."""

    def __init__(self, microphones: int, sample_rate: int, settings: Settings, prior: Prior[Any] | None = None) -> None:
        super().__init__(
            Framing.nearest(sample_rate, settings.frame_ms, settings.overlap), settings.lag, microphones, 1
        )
        self._microphones, self._settings, self._prior = microphones, settings.resolved(), prior
        self._virtual_reference = VirtualReference(sample_rate, microphones)
        self.tracker = TalkerTracker(microphones, sample_rate, settings, needs_geometry=True)
        self._adviser = Adviser()
        self._start_engine(every_microphone(microphones))

    def process(self, block: Block) -> None:
        start, buffer = block.start, self._attach(block, self.latency + self._framing.sample_rate // 20)
        self.tracker.hear(buffer, buffer.end, block.events)
        block.audio = self._advance(buffer, buffer.end, block)
        if selection := block.selection:
            if sector := self._engine.controls.sector:
                knows_speech = self._settings.prior != "blind"
                self._adviser.advise(self._engine.state.focus, sector, self.tracker.sources(), knows_speech)
            self.tracker.select(selection)
            if self._has_reference:
                standard = Framing.standard(self._framing.sample_rate)
                frames = buffer.stft(standard, min(start, buffer.end - standard.hop), buffer.end)
                self._virtual_reference.note(frames[-1, : self._microphones], self._selection.used)
            if (selection.used, selection.reference(self._settings)) != (self._selection.used, self._reference):
                self._change_microphones(selection)

    def flush(self, block: Block) -> None:
        super().flush(block)
        self.tracker.tell(block.events)

    def update(self, settings: Settings) -> LiveEnhancement:
        self.tracker.update(settings)
        if settings.model_dump(include=_STRUCTURAL) == self._settings.model_dump(include=_STRUCTURAL):
            self._settings = settings.resolved()
            self._engine.tune(_controls(self._selection.narrowed(self._settings)))
            self.tracker.sector = self._engine.controls.sector
            return self
        successor = self.successor(settings)
        successor.tracker, self.tracker.sector = self.tracker, successor.tracker.sector
        # It hears again what this one has not answered.
        successor._buffer, successor._position = self._buffer, max(self._answered, 0)
        self._buffer.keep(self.latency + successor.latency)
        return successor

    def successor(self, settings: Settings, same_place: bool = True) -> LiveEnhancement:
        """A stage at the start of its stream that knows the room, and with `same_place` where the talker is."""
        new = type(self)(self._microphones, self._framing.sample_rate, settings, self._prior)
        new._virtual_reference, new._synthesis.state.power[:] = self._virtual_reference, self._synthesis.state.power
        new._start_engine(self._selection)
        new._engine.adopt(self._engine)
        if not same_place:
            forget_place(new._engine.state.window)
        return new

    @property
    def least_drift(self) -> float:
        return self._engine.state.window.model.least_drift

    def status(self) -> dict[str, Any]:
        used, heard = self._selection.used, self._buffer.latest(self.latency)[: self._microphones]
        settings, sources = self._selection.narrowed(self._settings), self.tracker.sources()
        return self._engine.status() | {
            "output_db": decibels(float(self._synthesis.state.power[0])),
            "reference": self._reference,
            "direction": direction_of(self._engine, settings, heard, used, sources),
            "tracks": self.tracker.tracks(sources),
        }

    def _filter(self, spectra: Complexes, block: Block) -> Complexes:
        out, findings = self._engine.run(self._in_use(spectra))
        block.findings = Findings(block.start, self._framing.hop, findings[:, :1], findings[:, 1])
        return out

    def _in_use(self, spectra: Complexes) -> Complexes:
        return in_use(spectra, self._selection.used, self._microphones)

    def _provisionally(self) -> AbstractContextManager[object]:
        return undone(self._engine.state)

    @property
    def _has_reference(self) -> bool:
        """Whether no other microphone stands in for it."""
        return self._reference == self._settings.reference

    def _start_engine(self, selection: Selection) -> None:
        settings, framing, mix = self._settings, self._framing, None
        self._selection, self._reference = selection, selection.reference(settings)
        if not self._has_reference:
            mix = self._virtual_reference.mix(settings, selection.settled, self._reference, framing.bin_hz)
        own, prior = selection.narrowed(settings), self._prior or PRIORS[settings.prior]
        structure = Structure(framing, len(selection.used), own.reference, own.lag, own.buffer_frames, prior)
        self._engine = Engine(structure, _controls(own), None if mix is None else mix[:, selection.used])
        self.tracker.sector = self._engine.controls.sector

    def _change_microphones(self, selection: Selection) -> None:
        """A new engine takes over between two frames, which the overlap of the frames turns into a crossfade."""
        old, before, had_reference = self._engine, self._selection.used, self._has_reference
        self._start_engine(selection)
        # A reference that was faulty from the start has taught the old engine nothing true.
        if not had_reference or self._has_reference or self._virtual_reference.has_heard:
            self._engine.adopt(old, [before.index(n) if n in before else -1 for n in selection.used])
        lagging = self._position - self._settings.lag * self._framing.hop
        self._engine.run(self._in_use(self._buffer.stft(self._framing, lagging, self._position)))


def _controls(settings: Settings) -> Controls:
    focus, sector = settings.focus, None
    if focus and focus.width_deg < 360 and settings.geometry and (layout := layout_of(settings.geometry)):
        sector = Sector(layout, focus.azimuth_deg, focus.width_deg)
    return Controls(settings.iterations, *shares_for(settings.output, settings.max_attenuation_db), sector)
