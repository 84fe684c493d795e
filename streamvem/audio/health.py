"""Channel health: which microphones are faulty, and so which to use."""

import math
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from streamvem.audio.conditions import Condition
from streamvem.audio.symptoms import Symptoms, examine, follow_phases, new_symptoms
from streamvem.dsp.compiled import Handle, entry_kernel, handle, inlined, kernel
from streamvem.dsp.lanes import Complexes, Floats
from streamvem.dsp.stft import BATCH_FRAMES, Analysis, Framing

_CONDITIONS: tuple[Condition, ...] = get_args(Condition)
_OK, _SILENT, _DUPLICATE, _NOISE, _CLIPPING, _OFFSET = range(len(_CONDITIONS))

_PERIOD_SECONDS = 0.128
_INAUDIBLE = 1e-9  # -90 dBFS: under this, 16-bit channels round to zero by turns, which says nothing of them
_DEAD, _ALIVE = 1e-4, 1e-3  # of the typical channel's power
_UNRELATED, _RELATED = 0.07, 0.12  # coherence
_LIVELY = 2.0  # dB squared: the mean square step in level from one period to the next
_FLAT = 0.005
_LEAST_OFFSET = 0.003
_ONSET_SECONDS = np.array([0, 0.25, 0.25, 0.25, 0.1, 0.35], np.float32)  # that a symptom must last, by condition
_RECOVERY_SECONDS = np.array([0, 0.5, 0.5, 0.5, 2.0, 0.5], np.float32)  # that it must be gone
_SETTLING_SECONDS = 2.0
_USUAL_SECONDS = 6.4
_MOST_RELAPSES = 3.0  # each doubles that time
_RELAPSE_SECONDS = 30.0  # of good health make up for one


class _Chart(NamedTuple):
    """Each channel's history. Arrays are (N,) unless stated."""

    condition: NDArray[np.int64]
    used: NDArray[np.bool_]
    lasted: Floats  # (N, conditions) seconds for which each symptom has shown, or if negative, has not
    relapses: Floats
    unsettled: Floats  # seconds until a channel that is back may be the reference again
    original: Floats
    decibels: Floats
    offset: Floats
    usual_power: Floats
    moves: Floats  # running mean squares of the level's steps: its own,
    others_move: Floats  # the other channels',
    mismatch: Floats  # and their difference
    steps: Floats  # scratch
    clock: NDArray[np.float64]  # (2,) seconds of audible sound so far, and whether the last period had any


class _State(NamedTuple):
    symptoms: Symptoms
    chart: _Chart
    recent: Floats
    seconds: float


@inlined
def _typical(values: Floats, chart: _Chart, own: int) -> float:
    """The upper median over the other channels that carry sound of their own; -inf if none does."""
    count, best = 0, -math.inf
    for m in range(len(values)):
        count += m != own and not _OK < chart.condition[m] < _CLIPPING
    for m in range(len(values)):
        if m != own and not _OK < chart.condition[m] < _CLIPPING and values[m] > best:
            lower = 0
            for k in range(len(values)):
                lower += k != own and not _OK < chart.condition[k] < _CLIPPING and values[k] < values[m]
            if lower <= count // 2:
                best = values[m]
    return best


@kernel
def _sounds_like_noise(symptoms: Symptoms, chart: _Chart, n: int, others_power: float, seconds: float) -> bool:
    """Nothing in common with any other channel, which in a quiet room or a wide array is not enough by itself."""
    step, rate = _typical(chart.steps, chart, n), seconds / 0.5
    if step == -math.inf:
        return False
    chart.moves[n] += (chart.steps[n] ** 2 + 1e-9 - chart.moves[n]) * rate
    chart.others_move[n] += (step**2 + 1e-9 - chart.others_move[n]) * rate
    chart.mismatch[n] += ((chart.steps[n] - step) ** 2 + 1e-9 - chart.mismatch[n]) * rate
    lively, coherence = chart.others_move[n] > _LIVELY, symptoms.coherence[n]
    if chart.condition[n] == _NOISE:
        return bool(coherence < _RELATED and not (lively and chart.mismatch[n] < 0.3 * chart.others_move[n]))
    stands_out = (lively and chart.mismatch[n] > 0.5 * chart.others_move[n]) or symptoms.power[n] > 10 * others_power
    alone = _typical(symptoms.coherence, chart, n) > max(4 * coherence, _RELATED) and stands_out
    return bool(coherence < _UNRELATED and (alone or (lively and chart.moves[n] < 0.2 * chart.others_move[n])))


@inlined
def _note(chart: _Chart, n: int, condition: int, shows: bool, seconds: float) -> None:
    lasted = chart.lasted[n, condition]
    chart.lasted[n, condition] = max(lasted, 0) + seconds if shows else max(min(lasted, 0) - seconds, -100)


@kernel
def _diagnose(chart: _Chart, n: int, seconds: float) -> None:
    """A fault holds until its symptom has been gone for a while, and for longer each time that it comes back."""
    before = now = chart.condition[n]
    if before != _OK and -chart.lasted[n, before] >= _RECOVERY_SECONDS[before] * 2 ** math.floor(chart.relapses[n]):
        now, chart.relapses[n] = _OK, min(chart.relapses[n] + 1.5, _MOST_RELAPSES)
    for condition in range(_OFFSET, _OK, -1):
        if chart.lasted[n, condition] >= _ONSET_SECONDS[condition]:
            now = min(condition, now) if now != _OK and chart.lasted[n, now] > 0 else condition
    chart.condition[n] = now
    if now == _OK:
        chart.relapses[n] = max(chart.relapses[n] - seconds / _RELAPSE_SECONDS, 0)


@kernel
def _choose(chart: _Chart, seconds: float) -> bool:
    """A clipping channel still holds speech, and an offset is removed anyway, so those go only if they can be spared.

    Returns whether the choice changed.
    """
    healthy, clipping, offset = 0, 0, 0
    for condition in chart.condition:
        healthy += condition == _OK
        clipping += condition == _CLIPPING
        offset += condition == _OFFSET
    if not healthy + clipping + offset:
        return False
    changed = False
    for n, condition in enumerate(chart.condition):
        needed = (condition == _CLIPPING and clipping > healthy + offset) or (
            condition == _OFFSET and healthy < 3 * offset
        )
        changed |= chart.used[n] != (condition == _OK or needed)
        chart.used[n] = condition == _OK or needed
        changed |= 0 < chart.unsettled[n] <= seconds
        chart.unsettled[n] = max(chart.unsettled[n] - seconds, 0) if chart.used[n] else _SETTLING_SECONDS
    return changed


@entry_kernel
def _observe(watch: Handle[_State], spectra: Complexes, due: bool) -> bool:
    symptoms, chart, recent, seconds = watch.state
    follow_phases(symptoms, spectra)
    if not due:
        return False
    examine(symptoms, recent, seconds / min(chart.clock[0] + seconds, _USUAL_SECONDS))
    loudest = 0.0
    for n in range(len(recent)):
        loudest = max(loudest, symptoms.power[n])
        decibels = 10 * math.log10(symptoms.power[n] + 1e-30)
        chart.steps[n], chart.decibels[n] = min(max(decibels - chart.decibels[n], -4), 4) * chart.clock[1], decibels
    chart.clock[1] = loudest > _INAUDIBLE
    if not chart.clock[1]:
        return False
    chart.clock[0] += seconds
    for n in range(len(recent)):
        power, others = symptoms.power[n], _typical(symptoms.power, chart, n)
        chart.offset[n] += (symptoms.mean[n] - chart.offset[n]) * (seconds / min(chart.clock[0], 0.3))
        chart.usual_power[n] += (power - chart.usual_power[n]) * (seconds / min(chart.clock[0], 10))
        least_offset = max(0.7 * math.sqrt(chart.usual_power[n]), _LEAST_OFFSET)
        if symptoms.original[n] >= 0:
            chart.original[n] = symptoms.original[n]
        faint = power < others * (_ALIVE if chart.condition[n] == _SILENT else _DEAD)
        _note(chart, n, _SILENT, power <= 1e-12 * loudest or faint, seconds)
        _note(chart, n, _DUPLICATE, symptoms.original[n] >= 0, seconds)
        _note(chart, n, _NOISE, _sounds_like_noise(symptoms, chart, n, others, seconds), seconds)
        _note(chart, n, _CLIPPING, symptoms.flat[n] > _FLAT, seconds)
        _note(chart, n, _OFFSET, abs(chart.offset[n]) > least_offset / (1 + (chart.condition[n] == _OFFSET)), seconds)
    for n in range(len(recent)):
        _diagnose(chart, n, seconds)
    return _choose(chart, seconds)


class Watch:
    """Judges the channels that pass through an `Analysis`, once a `period` of samples.

    `used` are the channels to use, of which there is always one at least, and `settled` those of them that have been in
    use long enough to be the reference. `closeness` (N, N) is how alike each pair had sounded when they were chosen,
    or 0 where that was no more than by chance.
    """

    def __init__(self, analysis: Analysis, framing: Framing) -> None:
        channels = len(analysis.ring)
        hops = min(max(round(_PERIOD_SECONDS / framing.hop_seconds), 1), BATCH_FRAMES)
        self.period = self.until_verdict = hops * framing.hop
        self.used = self.settled = list(range(channels))
        self._chart = _Chart._make(
            [
                np.zeros(channels, np.int64),
                np.ones(channels, np.bool_),
                np.zeros((channels, len(_CONDITIONS)), np.float32),
                *np.zeros((10, channels), np.float32),
                np.zeros(2),
            ]
        )
        self._symptoms = new_symptoms(channels, framing)
        self.closeness = self._symptoms.closeness.copy()
        self._handle = handle(_State(self._symptoms, self._chart, analysis.ring, hops * framing.hop_seconds))

    def observe(self, samples: int, spectra: Complexes) -> bool:
        """Take the frames that a push of `until_verdict` samples at most gave. Returns whether the choice changed."""
        self.until_verdict = (self.until_verdict - samples) or self.period
        if not len(spectra) or not _observe(self._handle, spectra, self.until_verdict == self.period):
            return False
        self.used = np.flatnonzero(self._chart.used).tolist()
        self.settled = [n for n in self.used if not self._chart.unsettled[n]] or self.used
        self.closeness = self._symptoms.closeness * (self._symptoms.closeness > _UNRELATED)
        return True

    def adopt(self, other: "Watch") -> None:
        """Take over another's verdicts on the same channels."""
        for ours, theirs in zip(self._chart, other._chart, strict=True):
            np.asarray(ours)[:] = theirs
        if self._symptoms.crossed.shape == other._symptoms.crossed.shape:
            for name in ("crossed", "usual"):
                np.asarray(getattr(self._symptoms, name))[:] = getattr(other._symptoms, name)
        for name in ("closeness", "pair"):
            getattr(self._symptoms, name)[:] = getattr(other._symptoms, name)
        self.used, self.settled, self.closeness = other.used, other.settled, other.closeness

    @property
    def conditions(self) -> list[Condition]:
        """For each channel. While none is audible, all are `silent`."""
        if not self._chart.clock[1] and self._chart.decibels.any():
            return ["silent"] * len(self._chart.used)
        return [_CONDITIONS[condition] for condition in self._chart.condition]

    @property
    def in_doubt(self) -> bool:
        """Whether a channel that counts as healthy has begun to show a symptom."""
        return bool((self._chart.lasted[self._chart.condition == _OK] > 0).any())

    @property
    def originals(self) -> list[int | None]:
        """For each duplicate, the channel that it copies."""
        each = zip(self._chart.original, self.conditions, strict=True)
        return [int(original) if condition == "duplicate" else None for original, condition in each]


class Health(Watch):
    """A `Watch` that takes samples."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        framing = Framing.nearest(sample_rate, 32, 2)
        self._analysis = Analysis(framing, channels, history_hops=2)
        super().__init__(self._analysis, framing)

    def push(self, block: Floats) -> None:
        """Take contiguous (samples, channels) of any length."""
        while len(block):
            piece, block = block[: self.until_verdict], block[self.until_verdict :]
            self.observe(len(piece), self._analysis.push(piece))


def health_throughout(audio: Floats, sample_rate: int) -> Health:
    """The health of (samples, channels), with `used` the channels never left out, or else those left out least."""
    health, uses = Health(audio.shape[1], sample_rate), np.zeros(audio.shape[1])
    for at in range(0, len(audio), health.period):
        health.push(audio[at : at + health.period])
        uses[health.used] += 1
    health.used = health.settled = np.flatnonzero(uses == uses.max()).tolist()
    return health
