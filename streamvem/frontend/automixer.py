"""Mixes into the reference any microphone whose talker it hardly hears, as on a call with a channel for each party."""

import math
from typing import Any

import numpy as np
import scipy.fft

from streamvem.chain.selection import Selection, every_microphone
from streamvem.chain.stage import Block, Stage, period
from streamvem.dsp.buffer import AudioBuffer
from streamvem.dsp.stft import Framing
from streamvem.frontend.envelopes import latest_levels
from streamvem.jit.compiled import kernel
from streamvem.jit.lanes import Floats
from streamvem.settings import Settings

_LOUDER, _QUIETER, _STEP = 2.1, 1.4, 0.3  # nepers of power: 9, 6 and 1.3 dB
_FAR_LOUDER = 4.6  # 20 dB
_FORGETTING, _FLOOR_FALL = 0.002, 0.2  # nepers a period
_UNKNOWN = 100.0
_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 3.0, 600.0  # for each period in which such a talker is heard
_FADE_SECONDS = 0.008
_VOICED = 0.35  # of the autocorrelation, at a period of pitch
_NOW, _BEFORE, _FLOOR = range(3)


@kernel
def _outsider(hops: Floats, levels: Floats, least_lead: Floats, members: Floats) -> int:
    """The loudest microphone, if it hears a sound that the `members` (N,) of the mix hardly do. Else -1.

    `hops` (count, N) are a period's ln powers. A lead that has always been there is a gain. Unless the two have led by
    turns, a lead is a fault if the member has fallen under its floor, or if the other clips: -1 in `members`.
    """
    loudest, rival = 0, -1
    for n in range(len(members)):
        power = 0.0
        for j in range(len(hops)):
            power += math.exp(hops[j, n]) / len(hops)
        levels[_BEFORE, n], levels[_NOW, n] = levels[_NOW, n], math.log(power)
        loudest = n if levels[_NOW, n] > levels[_NOW, loudest] else loudest
    now = levels[_NOW]
    for n in range(len(members)):
        rival = n if members[n] > 0 and n != loudest and (rival < 0 or now[n] > now[rival]) else rival
        floor = now[n] if levels[_FLOOR, n] == _UNKNOWN else levels[_FLOOR, n]
        levels[_FLOOR, n] = min(floor + _FORGETTING, max(now[n], floor - _FLOOR_FALL))
        for m in range(len(members)):
            least_lead[n, m] = min(least_lead[n, m] + _FORGETTING, now[n] - now[m])
    lead, least = now[loudest] - now[rival], least_lead[loudest, rival]
    clips = members[loudest] < 0
    alive, by_turns = now[rival] > levels[_FLOOR, rival] - 1 and not clips, least < -_QUIETER * (1 + clips)
    stands_out = rival >= 0 and lead > _LOUDER and (by_turns or (alive and least < lead - _LOUDER))
    return loudest if stands_out and abs(now[loudest] - levels[_BEFORE, loudest]) > _STEP else -1


def _is_own_voice(samples: Floats, others: Floats, sample_rate: int) -> bool:
    """Whether samples hold a voice that the `others` (count, samples) hardly hear.

    Wind, a knock or a crackle has no pitch. Within one array, a room's modes favour a microphone in a few bins only.
    """
    frames = np.diff(np.vstack([samples, others]))[:, : (len(samples) - 1) // 3 * 3].reshape(len(others) + 1, 3, -1)
    size = 2 * frames.shape[2]
    sizes = abs(scipy.fft.rfft(frames * np.hanning(size // 2), size))[..., : 3000 * size // sample_rate] + 1e-12
    alike = scipy.fft.irfft(np.square(sizes[0]), size)
    voiced = alike[:, sample_rate // 400 : sample_rate // 70].max(axis=1) > _VOICED * alike[:, 0]
    voiced &= alike[:, 0] > 0.3 * alike[:, 0].max()  # it is the loud part that must be
    own, rest = np.square(sizes[0]).sum(axis=0), np.square(sizes[1:]).sum(axis=1).max(axis=0)
    strong = own + rest > np.median(own + rest)
    return bool(voiced.any() and strong.any() and np.median(np.log(own / rest)[strong]) > _LOUDER)


class Automixer(Stage):
    """A microphone in the mix is kept out of the beam, which follows one talker and would cancel the other."""

    def __init__(self, microphones: int, sample_rate: int, settings: Settings) -> None:
        self._sample_rate, self._hop, self._period = sample_rate, Framing.standard(sample_rate).hop, period(sample_rate)
        self._hops = np.zeros((self._period // self._hop, microphones), np.float32)
        self._levels, self._least_lead = (np.full((n, microphones), _UNKNOWN, np.float32) for n in (3, microphones))
        self._selection, self._members = every_microphone(microphones), list[int]()
        self._microphones, self._faded = microphones, np.zeros(microphones, np.float32)
        self._mixed: AudioBuffer | None = None
        self._changed = self._until = 0  # samples
        self._suspect = -1  # the microphone that had a voice of its own in the last period
        self.update(settings)

    def process(self, block: Block) -> None:
        if not (self._mixed or (block.selection and self._wanted)):
            return
        heard = block.buffer
        assert heard is not None
        heard.keep(self._period + (self._mixed.history if self._mixed else 0))
        if self._mixed:
            self._mix(block, heard, self._mixed)
        if block.selection:
            self._selection = block.selection
            self._decide(heard)
            block.selection = self._narrowed()

    def update(self, settings: Settings) -> Automixer:
        """A geometry describes one array, whose phases the focus and the direction need untouched."""
        self._settings = settings = settings.resolved()
        self._wanted = self._microphones > 1 and not settings.geometry and settings.output != "bypass"
        return self

    def status(self) -> dict[str, Any]:
        return {"in_use": sorted({*self._selection.used, *self._members})} if self._members else {}

    def _decide(self, heard: AudioBuffer) -> None:
        if heard.end - heard.first < self._period:
            return
        members = self._members or [self._selection.reference(self._settings)]
        if (n := self._own_voice(heard, members)) is not None:
            until = max(self._until, heard.end) + round(_HOLD_SECONDS * self._sample_rate)
            members, self._until = (
                [*members, n],
                min(until, heard.end + round(_LONGEST_HOLD_SECONDS * self._sample_rate)),
            )
        elif not self._mixed:
            return
        members = sorted({*members} - {*self._selection.misaligned})
        members = members if len(members) > 1 and heard.end < self._until and self._wanted else []
        if not (members or self._members):
            self._mixed = None
        elif members != self._members:
            self._faded, self._members, self._changed = self._weights(), members, heard.end
            self._mixed = self._mixed or heard.widened(0, heard.end)

    def _own_voice(self, heard: AudioBuffer, members: list[int]) -> int | None:
        """The microphone, if any, whose talker the other members hardly heard in the last period."""
        roles = np.zeros(self._microphones, np.float32)
        for role, microphones in ((-1, self._selection.clipping), (1, members)):
            for m in microphones:
                roles[m] = role
        latest_levels(heard, self._hop, self._hops)
        n, suspect, self._suspect = _outsider(self._hops, self._levels, self._least_lead, roles), self._suspect, -1
        if n < 0:
            return None
        # What is left of an echo is no voice of its own, so the estimated echo counts among the others.
        others, recent = (
            [m for m in (*members, len(roles)) if m != n and m < heard.channels],
            heard.latest(self._period),
        )
        if not _is_own_voice(recent[n], recent[others], self._sample_rate):
            return None
        self._suspect, lead = n, self._levels[_NOW, n] - self._levels[_NOW, members].max()
        # A clink beside one microphone does not last. But a voice that would be wholly lost cannot wait.
        return n if n == suspect or n in members or lead > _FAR_LOUDER else None

    def _weights(self) -> Floats:
        members = self._members or [self._settings.reference]
        return np.array([n in members for n in range(self._microphones)], np.float32)

    def _mix(self, block: Block, heard: AudioBuffer, mixed: AudioBuffer) -> None:
        if mixed.channels != heard.channels:  # the canceller has started or stopped
            self._mixed = mixed = heard.widened(0, mixed.end)
        audio = heard.samples[:, mixed.end - heard.first : heard.end - heard.first].T.copy()
        weights, fade = self._weights(), _FADE_SECONDS * self._sample_rate
        if mixed.end - self._changed < fade:
            shares = np.minimum((np.arange(mixed.end, heard.end, dtype=float)[:, None] - self._changed) / fade, 1)
            weights = self._faded + (weights - self._faded) * shares
        audio[:, self._settings.reference] = np.vecdot(audio[:, : self._microphones], weights, dtype=float)
        block.audio, block.buffer, heard.hop = audio, mixed, mixed.hop
        mixed.append(audio)

    def _narrowed(self) -> Selection:
        if not self._members:
            return self._selection
        used, settled = (
            sorted({*each} - {*self._members} | {self._settings.reference}) for each in self._selection[:2]
        )
        return self._selection._replace(used=used, settled=settled)
