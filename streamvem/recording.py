"""`enhance`, for a whole recording."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from streamvem.batch.segments import Segments
from streamvem.dsp.lanes import Floats
from streamvem.enhancer import Enhancer
from streamvem.samples import as_columns
from streamvem.settings import Settings
from streamvem.wiring import Wiring


class Processor(Protocol):
    """Takes a recording in blocks. The outputs, joined, have its length."""

    def process(self, block: ArrayLike) -> Floats: ...

    def flush(self) -> Floats: ...


def processor_for(
    channels: int, sample_rate: int, settings: Settings, pulse: Callable[[], None] = lambda: None
) -> Processor:
    """For the settings' mode. Batch mode calls `pulse` during its long steps, which may raise to stop it."""
    if settings.mode == "live":
        return Enhancer(channels, sample_rate, **settings.model_dump())
    from streamvem.batch.systems import batch_settings, enhance_segment  # live use need not wait for these imports

    checked = batch_settings(channels, sample_rate, **settings.model_dump())
    work = partial(enhance_segment, sample_rate=int(sample_rate), settings=checked, pulse=pulse)
    return Segments(Wiring(int(channels), settings), sample_rate, work)


def enhance(audio: ArrayLike, sample_rate: int, **settings: Any) -> Floats:
    """Enhance (samples, channels) to (samples,): the same rate and length, aligned with the reference microphone."""
    columns = as_columns(audio)
    enhancer = processor_for(columns.shape[1], sample_rate, Settings(**settings))
    # In pieces, so that converting the samples takes no second copy of a long recording.
    step = 1 << 16
    pieces = [enhancer.process(columns[at : at + step]) for at in range(0, len(columns), step)]
    return np.concatenate([*pieces, enhancer.flush()])
