"""`enhance`, for a whole recording."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamvem.dsp.lanes import Floats
from streamvem.enhancer import Enhancer
from streamvem.samples import as_columns


def enhance(audio: ArrayLike, sample_rate: int, **settings: Any) -> Floats:
    """Enhance (samples, channels) to (samples,): the same rate and length, aligned with the reference microphone."""
    columns = as_columns(audio)
    enhancer = Enhancer(columns.shape[1], sample_rate, **settings)
    # In pieces, so that converting the samples takes no second copy of a long recording.
    step = 1 << 16
    pieces = [enhancer.process(columns[at : at + step]) for at in range(0, len(columns), step)]
    return np.concatenate([*pieces, enhancer.flush()])
