"""One hop of echo cancellation by overlap-save, with one forward and one inverse FFT.

Everything that a hop transforms rides in those two calls. So the filter learns from a hop's error, and loses the
taps that wrap around, at the start of the next.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from streamvem.dsp.stft import Framing
from streamvem.frontend.echo import kalman, playback
from streamvem.frontend.echo.alignment import ALIGNMENT, AUDIBLE, Alignment, align, follow, searching
from streamvem.frontend.echo.delay import CANDIDATES, Correlator, correlate, discount, new_correlator
from streamvem.frontend.echo.kalman import PARTITIONS, Paths
from streamvem.frontend.envelopes import step_power
from streamvem.jit.compiled import inlined, kernel
from streamvem.jit.fft import irfft, rfft
from streamvem.jit.handle import Handle
from streamvem.jit.lanes import LANES, TINY, Complexes, Floats, pack

RING_SECONDS = 2.4
_GUESSED_HOPS = 6
_LIVE = 1e-9  # is added to the playback that the core gets, so that a pause in it differs from having none
_REFERENCE, _UNLEARNED, _HOPS = range(3)


class State(NamedTuple):
    """For N microphones, L channels of playback, and F = N + 1 filters.

    The rows of `forward` are F errors, the reference's echo, L F overhanging taps, L playbacks and two frames for the
    correlator. The rows of `inverse` are F echoes, L F partitions and the correlator's candidates.
    """

    alignment: Alignment  # (1,)
    paths: Paths
    correlator: Correlator
    ring: Floats  # (L, samples) of the playback
    table: Floats
    window: Floats
    forward: Floats  # (rows, 2 hops)
    inverse: Complexes  # (rows, hop + 1)
    line: Floats  # scratch
    counts: NDArray[np.int64]  # the reference microphone, whether an error waits to be learned from, and hops so far
    rate: float
    spectra: Complexes  # the transform of `forward`
    waves: Floats  # and of `inverse`


@inlined
def _partition(hops: int) -> int:
    """The one to constrain. The first holds most of the echo, so it gets every other turn."""
    return hops % 2 * (1 + hops // 2 % (PARTITIONS - 1))


@kernel
def _frame(canceller: Handle[State], heard: Floats, at: int, start: int, count: int) -> None:
    """Fill the rows for `count` samples of the hop from `start`, which is column `at` of `heard` (N, ...)."""
    parts = canceller.state
    ring, table, window, forward, line = parts.ring, parts.table, parts.window, parts.forward, parts.line
    state, hop, first = parts.alignment[0], parts.correlator.hop, len(forward) - 2 - len(ring)
    for c in range(len(ring)):
        playback.read(ring[c], table, start - state.delay, 1 - state.drift, count, line)
        row = forward[first + c, hop:]
        for i in range(hop):
            row[i] = line[i] * np.float32(i < count)
    if count == hop:
        playback.read(ring[0], table, float(start - hop), 1.0, 2 * hop, line)
        microphone, missing = heard[parts.counts[_REFERENCE], max(at - hop, 0) :], max(hop - at, 0)
        for i in range(2 * hop):
            forward[-1, i] = line[i] * window[i]
        row, weights = forward[-2, missing:], window[missing:]
        for i in range(len(row)):
            row[i] = microphone[i] * weights[i]


@kernel
def _filter(canceller: Handle[State], whole: bool) -> None:
    """From the transform of `forward`, fill `inverse`."""
    parts = canceller.state
    paths, correlator, ring, counts, rate = parts.paths, parts.correlator, parts.ring, parts.counts, parts.rate
    forward, spectra, inverse = parts.forward, parts.spectra, parts.inverse
    state, filters, hops, reference = parts.alignment[0], len(paths.errors), counts[_HOPS], counts[_REFERENCE]
    if counts[_UNLEARNED] and not state.moved:
        kalman.constrain_partition(paths, _partition(hops - 1), spectra[filters + 1 :])
        newest, least = (hops - 1) % PARTITIONS, 0.02 * state.energy
        follow(
            state,
            correlator,
            kalman.update(paths, newest, spectra, spectra[filters], state.gain, reference, least),
            rate,
        )
        if kalman.compare_with_shadow(paths, state.gain, reference):
            state.gain = 1.0
    counts[_UNLEARNED], state.moved = 0, False
    if state.found:
        kalman.predict(paths, hops % PARTITIONS, spectra[-2 - len(ring) :], inverse)
        kalman.copy_partition(paths, _partition(hops), inverse[filters:])
    if whole and hops > 1:  # the stream's abrupt start is a click that both would seem to share
        # Loud moments count most, so that seconds of quiet do not drown a new echo.
        heard, played = step_power(forward[-2]) * forward.shape[1], step_power(forward[-1]) * forward.shape[1]
        weights = (
            math.sqrt(heard / (heard + state.microphone + TINY)),
            math.sqrt(played / (played + 0.03 * state.playback + AUDIBLE)),
        )
        correlate(correlator, hops, spectra[-2:], weights, state.delay + state.margin, inverse[-CANDIDATES:])


@kernel
def _subtract(canceller: Handle[State], heard: Floats, at: int, done: int, out: Floats) -> None:
    """From the transform of `inverse`, fill out (count, N + 2) with the hop's samples from `done` on.

    Its columns are the microphones without their echo, the reference's echo, and the playback as the filter read it.
    """
    parts = canceller.state
    paths, correlator, ring, counts, rate = parts.paths, parts.correlator, parts.ring, parts.counts, parts.rate
    forward, waves = parts.forward, parts.waves
    state, hop, reference, microphones = parts.alignment[0], correlator.hop, counts[_REFERENCE], len(paths.shares)
    gain, first, count = np.float32(state.gain * state.found), len(forward) - 2 - len(ring), done + len(out)
    for n in range(microphones + 1):
        microphone, echo, error = heard[n if n < microphones else reference, at:], waves[n, hop:], forward[n, hop:]
        own_gain = gain if n < microphones else np.float32(state.found)
        for i in range(count):
            error[i] = microphone[i] - echo[i] * own_gain
    for n in range(microphones):
        kept = forward[n, hop + done :] if state.heard else heard[n, at + done :]
        for i in range(len(out)):
            out[i, n] = kept[i]
    echo, played, shown = waves[reference, hop + done :], forward[first, hop + done :], state.heard or searching(state)
    for i in range(len(out)):
        out[i, -2] = echo[i] * gain * np.float32(state.heard)
        out[i, -1] = (played[i] + np.float32(_LIVE)) * np.float32(shown)
    if count < hop:
        return
    for i in range(hop):
        forward[microphones + 1, hop + i] = waves[reference, hop + i]
    for row in range(microphones + 2, first + len(ring)):
        source, target = (
            (waves[row - 1, hop:], forward[row, hop:]) if row < first else (forward[row, hop:], forward[row])
        )
        for i in range(hop):
            target[i] = source[i]
    power = step_power(forward[-1]) * forward.shape[1]
    state.microphone += (step_power(heard[reference, at : at + hop]) + TINY - state.microphone) * 0.15
    state.error += (step_power(forward[reference, hop:]) + TINY - state.error) * 0.15
    state.echo += (step_power(waves[reference, hop:]) * gain * gain + TINY - state.echo) * 0.15
    state.playback += (power + TINY - state.playback) * (0.3 if power > state.playback else 0.02)
    if state.echo > 0.5 * state.microphone:
        state.removed += (math.log(state.microphone / state.error) - state.removed) * 0.02
    counts[_UNLEARNED], counts[_HOPS] = state.found, counts[_HOPS] + 1
    state.delay += state.drift * hop * state.follows
    align(state, correlator, paths, waves[-CANDIDATES:], power, rate)


@kernel
def _run(canceller: Handle[State], heard: Floats, at: int, start: int, done: int, out: Floats) -> None:
    state, count = canceller.state, done + len(out)
    _frame(canceller, heard, at, start, count)
    rfft(state.forward, state.spectra)
    _filter(canceller, count == state.correlator.hop)
    irfft(state.inverse, state.waves)
    _subtract(canceller, heard, at, done, out)


class Canceller:
    """The state and the steps of one stream's echo cancellation."""

    def __init__(self, microphones: int, channels: int, sample_rate: int) -> None:
        framing, filters = Framing.standard(sample_rate), microphones + 1
        self.hop = framing.hop
        forward, inverse = filters + 1 + channels * (filters + 1) + 2, filters + channels * filters + CANDIDATES
        self._state = State(
            alignment=np.zeros(1, ALIGNMENT),
            paths=kalman.new_paths(microphones, channels, self.hop),
            correlator=new_correlator(framing),
            ring=playback.new_ring(channels, round(RING_SECONDS * sample_rate)),
            table=playback.sinc_table(),
            window=framing.window,
            forward=np.zeros((forward, framing.length), np.float32),
            inverse=np.zeros((inverse, framing.bins), np.complex64),
            line=np.zeros(framing.length + LANES, np.float32),
            counts=np.zeros(3, np.int64),
            rate=float(sample_rate),
            spectra=np.zeros((forward, framing.bins), np.complex64),
            waves=np.zeros((inverse, framing.length), np.float32),
        )
        self.ring, self.alignment, self._handle = self._state.ring, self._state.alignment[0], Handle(self._state)

    @property
    def look_ahead(self) -> int:
        """How far past a microphone's sample the playback is read."""
        return math.ceil(playback.REACH - self.alignment["delay"]) if self.alignment["follows"] else 0

    def resume(self) -> None:
        """After a rest, in which the delay may have changed."""
        self.alignment["moved"] = True
        discount(self._state.correlator, 0.0)

    def use(self, microphones: list[int], reference: int) -> None:
        """Learn only from these. One that comes back has a path to catch up on."""
        paths = self._state.paths
        if not paths.shares[microphones].all():
            kalman.doubt(paths, 1.0, 0.0, 1.0)
        paths.shares[:], paths.shares[microphones] = 0, 1 / len(microphones)
        self._state.counts[_REFERENCE] = reference

    def run(self, heard: Floats, first: int, start: int, out: Floats) -> None:
        """Fill out (count, N + 2) from sample `start` on, within one hop. `heard` (N, ...) begins at sample `first`."""
        done = start % self.hop
        begun = start - done
        if self.alignment["moved"]:
            self._read_past_again(begun, heard[self._state.counts[_REFERENCE], : begun - first])
        _run(self._handle, heard, begun - first, begun, done, out)

    def _read_past_again(self, start: int, microphone: Floats) -> None:
        """Also guesses the energy of new paths, as if the microphone's latest samples were all echo."""
        state, hop, samples = self._state, self.hop, PARTITIONS * self.hop
        past = np.zeros((len(self.ring), samples + LANES), np.float32)
        for ring, row in zip(self.ring, past, strict=True):
            playback.read(ring, state.table, start - samples - self.alignment["delay"], 1.0, samples, row)
        state.forward[-2 - len(past) : -2, :hop] = past[:, samples - hop : samples]
        frames = np.lib.stride_tricks.sliding_window_view(past[:, :samples], 2 * hop, axis=1)[:, ::hop]
        spectra = np.roll(np.pad(scipy.fft.rfft(frames), ((0, 0), (1, 0), (0, 0))), state.counts[_HOPS], axis=1)
        pack(state.paths.played, np.moveaxis(spectra, 2, 0)[: len(state.paths.played) * LANES])
        if not self.alignment["energy"] and self.alignment["found"]:
            heard, played = microphone[-_GUESSED_HOPS * hop :], past[0, samples - _GUESSED_HOPS * hop : samples]
            self.alignment["energy"] = energy = 2 * float(np.diff(heard).var() / (np.diff(played).var() + AUDIBLE))
            kalman.doubt(state.paths, 0.0, energy, 1.0)
