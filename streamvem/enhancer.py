"""`Enhancer`, for a stream."""

import typing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.dsp.stft import BATCH_FRAMES
from streamvem.limits import check_format
from streamvem.pipeline import NO_SAMPLES, Pipeline
from streamvem.samples import decibels, fade_out
from streamvem.settings import Settings
from streamvem.status import Status
from streamvem.talker import direction_of
from streamvem.wiring import Wiring

# Changing any other setting takes a new pipeline.
_TUNABLE = {"iterations", "output", "max_attenuation_db", "geometry", "focus"}
_LONGEST_FADE_SECONDS = 0.032


def require_live(settings: Settings) -> Settings:
    """The settings, if a stream can use them."""
    if settings.mode != "live":
        raise ValueError(
            f"mode={settings.mode} needs the whole recording, so a stream cannot use it: set mode=live, "
            "or give a file to streamvem.enhance(), `streamvem enhance` or POST /v1/enhance"
        )
    return settings


class Enhancer:
    """Enhances one stream from a microphone array. Keywords are the fields of `Settings`.

    Output sample i belongs to input sample i. Calls on one Enhancer must not overlap; separate ones run in parallel.
    """

    _held: Floats  # output that an update made ready
    _fading: Floats  # what is left of the last pipeline's output,
    _fade: Floats  # and its weights

    def __init__(self, channels: int, sample_rate: int, **settings: Any) -> None:
        check_format(channels, sample_rate)
        self.channels, self.sample_rate = int(channels), int(sample_rate)
        self._settings = require_live(Settings(**settings))
        self.reset()

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def latency_ms(self) -> float:
        """No output depends on input that comes later than this."""
        return 1000 * self._pipeline.latency / self.sample_rate

    @property
    def samples_to_frame(self) -> int:
        """A block shorter than this completes no frame, so `process` only stores it."""
        hop = self._pipeline.analysis.largest_block // BATCH_FRAMES
        return (self._pipeline.watch.until_verdict - 1) % hop + 1

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels) of any length, and return the enhanced samples that are ready."""
        audio = self._wiring.pick(block)
        self._samples_in += len(audio)
        out = self._pipeline.process(audio)
        if self._in_transition:
            out = self._transition(out)
        self._samples_out += len(out)
        return out

    def flush(self) -> Floats:
        """Return the rest. More audio may follow, and gains from what was learned."""
        out = self._transition(self._replace_pipeline(self._wiring.resolved(self._settings)).drain())
        self._samples_out += len(out)
        return out

    def update(self, **settings: Any) -> None:
        """Change settings between two blocks, with no click and nothing forgotten. A bad value changes nothing."""
        new = require_live(self._settings.changed(**settings))
        if not self._wiring.suits(new):
            self._rewire(new)
        elif self._fixed(new) == self._fixed(self._settings):
            self._pipeline.tune(self._wiring.resolved(new))
        else:
            # The new pipeline hears again what the old one still owed, and fades in over the old one's answer.
            unanswered, old = self._pipeline.unanswered(), self._pipeline
            meters = [meter.copy() for meter in old.analysis.meters]
            self._replace_pipeline(self._wiring.resolved(new))
            self._fading = self._blend(old.drain())[: int(_LONGEST_FADE_SECONDS * self.sample_rate)]
            self._fade = fade_out(len(self._fading))
            self._held = np.concatenate([self._held, self._blend(self._pipeline.process(unanswered))])
            self._pipeline.set_meters(meters)
            self._in_transition = True
        self._settings = new

    def reset(self) -> None:
        """Start a new stream: forget the room and the talker, and drop audio that has not been returned."""
        self._start(self._settings)
        self._samples_in = self._samples_out = 0
        self._held = self._fading = self._fade = NO_SAMPLES
        self._in_transition = False

    def status(self) -> Status:
        meters, engine = self._pipeline.analysis.meters, self._pipeline.engine
        return Status(
            samples_in=self._samples_in,
            samples_out=self._samples_out,
            latency_ms=self.latency_ms,
            input_db=[decibels(power) for power in meters.power.tolist()],
            output_db=decibels(float(self._pipeline.synthesis.power[0])),
            speech_presence=engine.speech_presence,
            snr_db=engine.snr_db,
            drift=engine.drift,
            direction=direction_of(self._pipeline, self.sample_rate),
            health=self._pipeline.watch.conditions,
            in_use=self._pipeline.used,
            reference=self._pipeline.used[self._pipeline.settings.reference],
            clipped_samples=meters.clipped.tolist(),
            invalid_samples=int(meters.invalid.sum()),
        )

    def _fixed(self, settings: Settings) -> dict[str, Any]:
        return self._wiring.resolved(settings).model_dump(exclude=_TUNABLE)

    def _start(self, settings: Settings) -> None:
        self._wiring = Wiring(self.channels, settings)
        self._pipeline = Pipeline(self._wiring.microphones, self.sample_rate, self._wiring.resolved(settings))

    def _rewire(self, settings: Settings) -> None:
        """Other microphones are another array, so the old one's last samples fade out and learning starts again."""
        old = self._pipeline
        self._start(settings)
        last = self._blend(old.drain())
        self._held, self._in_transition = np.concatenate([self._held, last * fade_out(len(last))]), True

    def _replace_pipeline(self, settings: Settings) -> Pipeline:
        old, self._pipeline = self._pipeline, Pipeline(self._wiring.microphones, self.sample_rate, settings)
        self._pipeline.adopt(old)
        return old

    def _blend(self, out: Floats) -> Floats:
        count = min(len(out), len(self._fading))
        blended = out.copy()
        blended[:count] += (self._fading[:count] - out[:count]) * self._fade[:count]
        self._fading, self._fade = self._fading[count:], self._fade[count:]
        return blended

    def _transition(self, out: Floats) -> Floats:
        out, self._held = np.concatenate([self._held, self._blend(out)]), NO_SAMPLES
        self._in_transition = len(self._fading) > 0
        return out


def warm_up() -> None:
    """Compile every live kernel, or load it from the cache, so that no stream waits for it."""
    for prior in typing.get_args(Settings.model_fields["prior"].annotation):
        Enhancer(2, 16000, prior=prior).process(np.zeros((1024, 2), np.float32))
