"""`Enhancer`, for a stream."""

import typing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.limits import check_format
from streamvem.pipeline import NO_SAMPLES, Pipeline
from streamvem.samples import as_block, decibels, fade_out
from streamvem.settings import Settings
from streamvem.status import Status
from streamvem.talker import direction_of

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
        self._settings = self._checked(Settings(**settings))
        self.reset()

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def latency_ms(self) -> float:
        """No output depends on input that comes later than this."""
        return 1000 * self._pipeline.latency / self.sample_rate

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels) of any length, and return the enhanced samples that are ready."""
        audio = as_block(block, self.channels)
        self._samples_in += len(audio)
        out = self._pipeline.process(audio)
        if self._in_transition:
            out = self._transition(out)
        self._samples_out += len(out)
        return out

    def flush(self) -> Floats:
        """Return the rest. More audio may follow, and gains from what was learned."""
        out = self._transition(self._replace_pipeline(self._settings).drain())
        self._samples_out += len(out)
        return out

    def update(self, **settings: Any) -> None:
        """Change settings between two blocks, with no click and nothing forgotten. A bad value changes nothing."""
        new = self._checked(self._settings.changed(**settings))
        if new.model_dump(exclude=_TUNABLE) == self._settings.model_dump(exclude=_TUNABLE):
            self._pipeline.engine.tune(new)
        else:
            # The new pipeline hears again what the old one still owed, and fades in over the old one's answer.
            unanswered, old = self._pipeline.unanswered(), self._pipeline
            meters = [meter.copy() for meter in old.analysis.meters]
            self._replace_pipeline(new)
            self._fading = self._blend(old.drain())[: int(_LONGEST_FADE_SECONDS * self.sample_rate)]
            self._fade = fade_out(len(self._fading))
            self._held = np.concatenate([self._held, self._blend(self._pipeline.process(unanswered))])
            self._pipeline.set_meters(meters)
            self._in_transition = True
        self._settings = new

    def reset(self) -> None:
        """Start a new stream: forget the room and the talker, and drop audio that has not been returned."""
        self._pipeline = Pipeline(self.channels, self.sample_rate, self._settings)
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
            direction=direction_of(self._pipeline, self.sample_rate, self._settings),
            clipped_samples=meters.clipped.tolist(),
            invalid_samples=int(meters.invalid.sum()),
        )

    def _checked(self, settings: Settings) -> Settings:
        require_live(settings)
        settings.check_channels(self.channels)
        return settings

    def _replace_pipeline(self, settings: Settings) -> Pipeline:
        old, self._pipeline = self._pipeline, Pipeline(self.channels, self.sample_rate, settings)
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
