"""`Separator`, for a stream."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.audio.health import Health
from streamvem.dsp.lanes import Floats
from streamvem.dsp.stft import Analysis, Framing, Synthesis
from streamvem.limits import check_format
from streamvem.samples import decibels
from streamvem.selection import stand_in
from streamvem.separation.live import LiveEngine
from streamvem.separation.roster import Roster
from streamvem.separation.settings import SeparationSettings, Talkers
from streamvem.separation.status import SeparatorStatus
from streamvem.separation.votes import Voter, Votes, joined, no_votes
from streamvem.wiring import Wiring

_WINDOW_MS, _OVERLAP = 96, 3
_HOPS_BETWEEN_COUNTS = 8
_VOTE_KEPT = 0.97  # at each count: a faint talker needs 8 s of votes to be found
_VOTE_KEPT_WHEN_FULL = 0.85  # with no output free, a talker who has left must fade in 2 s


class Separator:
    """Separates one stream into a channel for each talker. Keywords are the fields of `SeparationSettings`.

    Talkers take the outputs in the order in which they are first heard, and keep them. Output sample i belongs to
    input sample i. Calls on one Separator must not overlap; separate ones run in parallel.
    """

    def __init__(self, channels: int, sample_rate: int, talkers: Talkers, **settings: Any) -> None:
        check_format(channels, sample_rate)
        self.channels, self.sample_rate = int(channels), int(sample_rate)
        self._framing = Framing.nearest(self.sample_rate, _WINDOW_MS, _OVERLAP)
        self._settings = SeparationSettings(**settings)
        self.talkers = self._outputs(self._settings, talkers)
        self.reset()

    @property
    def settings(self) -> SeparationSettings:
        return self._settings

    @property
    def latency_ms(self) -> float:
        """No output depends on input that comes later than this."""
        return 1000 * self._framing.length / self.sample_rate

    @property
    def samples_to_frame(self) -> int:
        """A block shorter than this completes no frame, so `process` only stores it."""
        return self._framing.hop - self._uncounted % self._framing.hop

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels) of any length, and return the (samples, talkers) that are ready."""
        audio = self._wiring.pick(block)
        self._samples_in += len(audio)
        out = self._separate(audio)
        self._samples_out += len(out)
        return out

    def flush(self) -> Floats:
        """Return the rest. More audio may follow, and gains from what was learned."""
        owed = self._samples_in - self._samples_out
        out = self._separate(self._analysis.silence(self._framing.length))[:owed]
        self._samples_out += owed
        self._start_framing()
        return out

    def update(self, **settings: Any) -> None:
        """Change `geometry`, `delays` or `directions` between two blocks. A bad value changes nothing."""
        new = self._settings.changed(**settings)
        self._outputs(new, self.talkers)
        if new.reference != self._settings.reference or not self._wiring.suits(new):
            raise ValueError("the microphones and the reference cannot change while separating: start a new stream")
        self._settings = new
        if self._roster.place(self._wiring.resolved(new)):
            self._seat()

    def reset(self) -> None:
        """Start a new stream: forget the talkers, and drop audio that has not been returned."""
        self._wiring = Wiring(self.channels, self._settings)
        self._health = Health(self._wiring.microphones, self.sample_rate)
        self._roster = Roster(self._wiring.microphones, self.talkers, self._wiring.resolved(self._settings))
        self._samples_in = self._samples_out = 0
        self._start_framing()
        self._start_engine()

    def status(self) -> SeparatorStatus:
        return SeparatorStatus(
            samples_in=self._samples_in,
            samples_out=self._samples_out,
            latency_ms=self.latency_ms,
            output_db=[decibels(float(synthesis.power[0])) for synthesis in self._syntheses],
            input_db=[decibels(power) for power in self._analysis.meters.power.tolist()],
            health=self._health.conditions,
            in_use=self._roster.microphones.tolist(),
            talkers=self._roster.talkers(),
        )

    def _outputs(self, settings: SeparationSettings, talkers: Talkers) -> int:
        if settings.mode == "batch":
            raise ValueError(
                "mode=batch looks seconds ahead, so a stream cannot use it: unset mode, "
                "or give a file to streamvem.separate(), `streamvem separate` or POST /v1/separate"
            )
        settings.check_channels(self.channels)
        outputs = settings.outputs_for(talkers)
        if outputs is None:
            raise ValueError(
                'a stream has a fixed number of outputs, so talkers cannot be "auto": give the most that may speak. '
                "An output stays silent until it has a talker"
            )
        return outputs

    def _start_framing(self) -> None:
        self._analysis = Analysis(self._framing, self._wiring.microphones, history_hops=_HOPS_BETWEEN_COUNTS)
        self._syntheses = [Synthesis(self._framing) for _ in range(self.talkers)]
        self._lead_in = self._framing.length - self._framing.hop  # output that precedes the first sample
        self._uncounted = 0

    def _start_engine(self) -> None:
        """For the microphones that are healthy now. The talkers keep their outputs, and are learned anew."""
        self._usable = self._health.used
        self._roster.use(self._usable, stand_in(self._wiring.resolved(self._settings), self._health, self._usable))
        microphones = len(self._roster.microphones)
        self._engine = LiveEngine(self._framing, microphones, self.talkers)
        self._voter = Voter(microphones, self.sample_rate)
        self._votes = no_votes(microphones)
        self._seat()
        self._seated_blind = True  # before the engine had heard the room

    def _separate(self, audio: Floats) -> Floats:
        """Votes are counted at fixed samples, so that the output does not depend on where blocks end."""
        period, pieces = _HOPS_BETWEEN_COUNTS * self._framing.hop, [np.zeros((self.talkers, 0), np.float32)]
        while len(audio):
            piece, audio = audio[: period - self._uncounted], audio[period - self._uncounted :]
            if len(spectra := self._analysis.push(piece)):
                separated = self._engine.run(spectra.take(self._roster.microphones, axis=1))
                talkers = zip(self._syntheses, separated, strict=True)
                pieces.append(np.array([synthesis.push(frames) for synthesis, frames in talkers]))
            self._uncounted = (self._uncounted + len(piece)) % period
            if not self._uncounted:
                self._review(self._analysis.latest(period))
        out = np.concatenate(pieces, axis=1)
        out, self._lead_in = out[:, self._lead_in :], max(self._lead_in - out.shape[1], 0)
        return np.ascontiguousarray(out.T)

    def _review(self, audio: Floats) -> None:
        self._health.push(audio)
        if self._health.used != self._usable:
            self._start_engine()
        elif len(self._usable) > 1 and not self._health.in_doubt:
            new = self._voter.hear(audio.take(self._roster.microphones, axis=1))
            delays, weights, seconds = (part[self._votes.weights > 0.05] for part in self._votes)
            kept = _VOTE_KEPT if self._roster.count < self.talkers else _VOTE_KEPT_WHEN_FULL
            self._votes = joined(Votes(delays, weights * kept, seconds), new)
            if len(new.weights):
                if self._roster.update(self._votes) or self._seated_blind:
                    self._seat()
                self._seated_blind = False

    def _seat(self) -> None:
        """All start afresh when one does: until then, the others have been learning the newcomer's sound as theirs."""
        if len(self._usable) > 1:  # one microphone goes whole to the first output
            self._engine.seat(self._roster.all_delays())
