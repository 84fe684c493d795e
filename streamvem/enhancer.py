"""`Enhancer` for a stream, and `enhance` for a recording."""

import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.chain.chain import Chain, in_pieces
from streamvem.chain.stage import Stage
from streamvem.dsp.samples import as_columns
from streamvem.enhancement.live import LiveEnhancement
from streamvem.frontend.automixer import Automixer
from streamvem.frontend.channel_map import plan_for
from streamvem.frontend.offsets import aligned
from streamvem.frontend.stages import front_end
from streamvem.jit.lanes import Floats
from streamvem.limits import check_format
from streamvem.post.stages import back_end
from streamvem.settings import Settings
from streamvem.status import Status
from streamvem.stream import Stream


def require_live(settings: Settings) -> Settings:
    """The settings, if a stream can use them."""
    if settings.mode != "live":
        raise ValueError(
            f"mode={settings.mode} needs the whole recording, so a stream cannot use it: set mode=live, "
            "or give a file to streamvem.enhance(), `streamvem enhance` or POST /v1/enhance"
        )
    return settings


def _stages(
    channels: int, sample_rate: int, settings: Settings, pulse: Callable[[], None] = lambda: None
) -> list[Stage]:
    stages, microphones = front_end(channels, sample_rate, settings)
    stages.append(Automixer(microphones, sample_rate, settings))
    after = back_end(microphones, sample_rate, settings)
    if settings.mode == "live":
        return [*stages, LiveEnhancement(microphones, sample_rate, settings), *after]
    from streamvem.enhancement.batch.systems import BatchEnhancement, batch_settings  # live use need not wait for these

    checked = batch_settings(channels, sample_rate, **settings.model_dump())
    return [*stages, BatchEnhancement(microphones, sample_rate, checked, pulse), *after]


class Enhancer(Stream[Settings]):
    """Enhances one stream from a microphone array. Keywords are the fields of `Settings`."""

    def __init__(self, channels: int, sample_rate: int, **settings: Any) -> None:
        super().__init__(channels, sample_rate, require_live(Settings(**settings)))

    def process(self, block: ArrayLike) -> Floats:
        """Take (samples, channels) of any length, and return the enhanced samples that are ready."""
        return self._chain.process(block)[:, 0]

    def flush(self) -> Floats:
        """Return the rest. More audio may follow, and gains from what was learned."""
        return self._chain.flush()[:, 0]

    def update(self, **settings: Any) -> None:
        """Change settings between two blocks, with no click and nothing forgotten. A bad value changes nothing."""
        new = require_live(self._settings.changed(**settings))
        if plan_for(self.channels, new) == plan_for(self.channels, self._settings):
            self._chain.update(new)
        else:  # other microphones are another array
            stages = self._stages(new)
            core = next(stage for stage in stages if isinstance(stage, LiveEnhancement))
            self._chain.stage(LiveEnhancement).tracker.hand_over(core.tracker)
            self._chain.restart(stages)
        self._settings = new

    def status(self) -> Status:
        return Status(**self._chain.status())

    def _stages(self, settings: Settings) -> list[Stage]:
        return _stages(self.channels, self.sample_rate, settings)


def chain_for(channels: int, sample_rate: int, settings: Settings, pulse: Callable[[], None] = lambda: None) -> Chain:
    """For a recording in blocks, in either mode. Batch mode calls `pulse` often, which may raise to stop it."""
    check_format(channels, sample_rate)
    return Chain(int(channels), int(sample_rate), _stages(int(channels), int(sample_rate), settings, pulse))


def enhance(audio: ArrayLike, sample_rate: int, **settings: Any) -> Floats:
    """Enhance (samples, channels) to (samples,): the same rate and length, aligned with the reference microphone."""
    columns, chosen = as_columns(audio), Settings(**settings)
    chain = chain_for(columns.shape[1], sample_rate, chosen)
    return chain.run(aligned(in_pieces(columns), int(sample_rate), chosen))[:, 0]


def warm_up() -> None:
    """Compile every live kernel, or load it from the cache, so that no stream waits for it."""
    for prior in typing.get_args(Settings.model_fields["prior"].annotation):
        Enhancer(2, 16000, prior=prior).process(np.zeros((2048, 2), np.float32))
    Enhancer(2, 16000, geometry=[[0, 0], [0.1, 0]]).process(np.zeros((2048, 2), np.float32))
    noise = np.random.default_rng(0).standard_normal((4096, 1), np.float32) / np.float32(10)
    Enhancer(3, 16000, playback=[2], gain_db=1).process(np.tile(noise, 3))
    # The status has a direction only while someone speaks, and the blind prior takes any onset for that.
    located, sound = Enhancer(2, 16000, prior="blind"), np.c_[noise, np.roll(noise, 1)]
    located.process(np.concatenate([sound[::-1] / 100, sound]))
    located.status()
