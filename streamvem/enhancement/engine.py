"""The live engine in the STFT domain: the sliding window and a speech prior, frame after frame."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamvem.dsp.band import Band, extend_band, new_band, take_band
from streamvem.dsp.stft import Framing
from streamvem.enhancement.blend import blend
from streamvem.enhancement.focus.sector_mask import (
    SectorMask,
    adopt_sector_mask,
    aim,
    narrow_expected,
    narrow_refined,
    new_sector_mask,
    no_sector_mask,
)
from streamvem.jit.compiled import inlined, kernel
from streamvem.jit.handle import Handle
from streamvem.jit.lanes import (
    LANES,
    TINY,
    Array,
    ComplexArray,
    Complexes,
    Floats,
    abs2,
    load,
    maximum,
    pack,
    splat,
    store,
    total,
    unpack,
)
from streamvem.priors.blind import BLIND
from streamvem.priors.interface import Prior, expect, refine
from streamvem.priors.learned import LEARNED
from streamvem.spatial.sector import Sector
from streamvem.vem.statistics import BeamStatistics, Masks, new_masks, new_statistics
from streamvem.vem.steps import infer, predict, read_rtf, update
from streamvem.vem.window import Window, adopt, forget, inflate_uncertainty, new_window

PRIORS: dict[str, Prior[Any]] = {"blind": BLIND, "learned": LEARNED}
_DOUBT_OF_NEWCOMER = 0.15  # leaves the noise resting on under a second, so that a new microphone is soon learned
FINDINGS = "speech", "drift"  # of each frame: the log odds that someone speaks, and the RTF's process noise
PRESENCE_ODDS = 8.0  # between no presence and full presence


class Structure(NamedTuple):
    """What an engine cannot change."""

    framing: Framing
    microphones: int
    reference: int
    lag: int
    buffer_frames: int
    prior: Prior[Any]


class Controls(NamedTuple):
    """What may change between any two frames. `sector` is None while it hears all around."""

    iterations: int
    unfiltered: float
    dry: float
    sector: Sector | None


class State(NamedTuple):
    band: Band
    reference: int  # the microphone whose raw frames the band keeps
    window: Window
    prior: Any
    focus: SectorMask
    newest: BeamStatistics
    emitted: BeamStatistics
    masks: Masks
    echoes: Complexes  # (lag + 1, 2, bins + 1) a ring of the echo channels' frames
    levels: Floats  # running speech presence, speech power and noise power


@kernel
def _emit(
    band: Band, bare: ComplexArray, stats: BeamStatistics, masks: Masks, unfiltered: float, dry: float, out: Complexes
) -> bool:
    """Write the emitted frame (all bins,). False if its numbers are not finite.

    `bare` (blocks,) is the reference microphone as the window heard it, which differs from a virtual reference.
    """
    check = splat(0)
    for k in range(0, len(band.clean), LANES):
        beam, reference = load(stats.beam, k), load(stats.reference, k)
        filtered = (beam + load(masks.correction, k)) * load(masks.beam_gain, k)
        filtered += reference * load(masks.reference_gain, k)
        clean = blend(filtered, beam, reference - bare[k // LANES], unfiltered, dry)
        store(band.clean, k, clean)
        check += abs2(clean) + load(stats.noise, k)
    finite = math.isfinite(total(check))
    extend_band(band.clean[: len(band.clean) * finite], band.raw[band.frames[0] % len(band.raw)], dry, out)
    return finite


@kernel
def _keep_echo(channels: Complexes, slot: Complexes) -> None:
    """Copy the newest frame's echo channels (2 or 0, all bins) to their place in the ring."""
    slot[1, 0] = 0  # a playback in use has a constant in it
    for c in range(len(channels)):
        for k in range(min(channels.shape[1], slot.shape[1])):
            slot[c, k] = channels[c, k]


@inlined
def _show_echo(slot: Complexes, stats: BeamStatistics) -> None:
    stats.cancelling[0] = slot[1, 0] != 0
    for k in range(0, len(stats.echo) if stats.cancelling[0] else 0, LANES):
        store(stats.echo, k, load(slot[0], k + 1))
        store(stats.playback, k, load(slot[1], k + 1))


@kernel
def _summarise(stats: BeamStatistics, masks: Masks, hop_seconds: float, levels: Floats) -> float:
    """Move the running levels. Returns the log odds that someone speaks in this frame."""
    presence, speech, noise, share = masks.presence, splat(0), splat(0), splat(0)
    for k in range(0, len(presence), LANES):
        power = abs2(load(stats.reference, k))
        speech += power * load(presence, k)
        noise += power * maximum(1 - load(presence, k), 0)  # not a difference of sums, which can round below zero
        share += load(presence, k) * np.float32(2 * k < len(presence))
    # Speech fills a quarter of the bins below 4 kHz at most times, so that much counts as certain.
    now = min(total(share) * 8 / len(presence), 1.0) * (stats.microphones[0] > 0)
    levels[0] += (now + 1e-9 - levels[0]) * hop_seconds / 0.1
    levels[1] += (total(speech) + TINY - levels[1]) * hop_seconds / 3
    levels[2] += (total(noise) + TINY - levels[2]) * hop_seconds / 3
    return float(PRESENCE_ODDS * (now - 0.5) + masks.activity[0] if stats.microphones[0] else -2 * PRESENCE_ODDS)


@kernel
def _run(
    engine: Handle[State],
    spectra: Complexes,
    iterations: int,
    unfiltered: float,
    dry: float,
    focused: bool,
    out: Complexes,
    findings: Floats,
) -> int:
    """Enhance spectra (frames, N or N + 2, all bins) into out (frames, 1, all bins) and `findings`, `lag` frames late.

    Stops after a frame whose numbers overflowed, and returns its index; else returns -1.
    """
    band, reference, window, prior, focus, newest, emitted, masks, echoes, levels = engine.state
    for j in range(len(spectra)):
        audible = take_band(band, spectra[j], reference)
        _keep_echo(spectra[j, len(band.spectrum) :], echoes[band.frames[0] % len(echoes)])
        _show_echo(echoes[band.frames[0] % len(echoes)], newest)
        _show_echo(echoes[(band.frames[0] + 1) % len(echoes)], emitted)
        predict(window, band.spectrum, audible, newest)
        expect(prior, newest, masks)
        if focused:
            narrow_expected(focus, band.spectrum, audible, masks)
        infer(window, masks.presence, iterations, emitted)
        refine(prior, emitted, masks)
        if focused:
            narrow_refined(focus, emitted, masks)
        bare = window.frames.x[:, -1 - window.lag, reference]
        if not _emit(band, bare, emitted, masks, unfiltered, dry, out[j, 0]):
            return j
        findings[j, 0] = _summarise(emitted, masks, window.hop_seconds, levels)
        update(window, masks.presence, emitted)
        findings[j, 1] = window.track.drift[0]
    return -1


class Engine:
    """Enhances one stream of STFT frames. In the lowest bins, the reference may be a mix (bins, N) of microphones."""

    def __init__(self, structure: Structure, controls: Controls, low_mix: Array | None = None) -> None:
        framing, microphones, reference, lag, buffer_frames, prior = self.structure = structure
        band, hop_seconds = new_band(framing, microphones, lag), framing.hop_seconds
        bins, length = len(band.clean), max(buffer_frames, lag + 1)
        belief = prior.start(bins, lag, hop_seconds)
        self.state = State(
            band=band,
            reference=reference,
            window=new_window(microphones, bins, length, lag, reference, hop_seconds, prior.model(belief)),
            prior=belief,
            focus=no_sector_mask(),
            newest=new_statistics(bins),
            emitted=new_statistics(bins),
            masks=new_masks(bins),
            echoes=np.zeros((lag + 1, 2, bins + 1), np.complex64),
            levels=np.zeros(3, np.float32),
        )
        if low_mix is not None:
            pack(self.state.window.mix, np.concatenate([low_mix, unpack(self.state.window.mix)[len(low_mix) :]]))
        self._handle, self.controls = Handle(self.state), controls._replace(sector=None)
        self._track = Handle(self.state.window.track)
        self.tune(controls)

    def tune(self, controls: Controls) -> None:
        before, self.controls = self.controls, controls
        if not _same_array(before.sector, controls.sector):
            self._replace(focus=self._new_focus())
            inflate_uncertainty(self.state.window, 1)
        elif controls.sector:
            inflate_uncertainty(self.state.window, aim(self.state.focus, controls.sector))

    def adopt(self, other: Engine, places: list[int] | None = None) -> None:
        """Take over what another engine has learned about the same stream.

        If their microphones differ, `places` gives each one's number in the other engine, or -1 for a new one.
        """
        window, sector = self.state.window, self.controls.sector
        adopt(window, other.state.window, places or list(range(self.structure.microphones)))
        self.state.levels[:] = other.state.levels
        if self.structure.prior is other.structure.prior:
            self.structure.prior.adopt(self.state.prior, other.state.prior)
        if places:
            inflate_uncertainty(window, _DOUBT_OF_NEWCOMER * (-1 in places))
        elif not _same_array(sector, other.controls.sector):
            inflate_uncertainty(window, 1)
        elif sector:
            adopt_sector_mask(self.state.focus, other.state.focus)
            inflate_uncertainty(window, aim(self.state.focus, sector))

    def run(self, spectra: Complexes) -> tuple[Complexes, Floats]:
        """(frames, N, bins) to (frames, 1, bins) and the findings (frames, FINDINGS), `lag` frames late."""
        iterations, unfiltered, dry, sector = self.controls
        out = np.empty((len(spectra), 1, spectra.shape[2]), np.complex64)
        findings = np.zeros((len(spectra), len(FINDINGS)), np.float32)
        overflowed = _run(self._handle, spectra, iterations, unfiltered, dry, sector is not None, out, findings)
        if overflowed >= 0:
            window = self.state.window
            forget(window)
            prior = self.structure.prior.start(len(self.state.band.clean), window.lag, window.hop_seconds)
            self._replace(prior=prior, focus=self._new_focus())
            out[overflowed + 1 :], findings[overflowed + 1 :] = self.run(spectra[overflowed + 1 :])
        return out, findings

    def status(self) -> dict[str, float]:
        presence, speech, noise = self.state.levels.tolist()
        snr_db = min(max(10 * math.log10((speech + TINY) / (noise + TINY)), -30.0), 60.0)
        return {"speech_presence": presence, "snr_db": snr_db, "drift": float(self.state.window.track.drift[0])}

    def rtf(self) -> tuple[Complexes, Floats]:
        """The talker's present RTF (bins, N), and how far each bin is to be trusted."""
        trust = np.empty(len(self.state.band.clean), np.float32)
        rtf = np.empty((self.structure.microphones, len(trust)), np.complex64)
        read_rtf(self._track, rtf, trust)
        return rtf.T, trust

    def _new_focus(self) -> SectorMask:
        if (sector := self.controls.sector) is None:
            return no_sector_mask()
        framing, bins = self.structure.framing, len(self.state.band.clean)
        mask = new_sector_mask(sector.layout, bins, framing.bin_hz, self.structure.lag, framing.hop_seconds)
        aim(mask, sector)
        return mask

    def _replace(self, **parts: Any) -> None:
        self.state = self.state._replace(**parts)
        self._handle = Handle(self.state)


def _same_array(a: Sector | None, b: Sector | None) -> bool:
    """Whether both hear all around, or both focus with the same positions."""
    if a is None or b is None:
        return a is b
    return np.array_equal(a.layout.delays, b.layout.delays) and np.array_equal(a.layout.axes, b.layout.axes)
