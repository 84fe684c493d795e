"""Which microphones are in use, and which of them is the reference."""

import math
from typing import NamedTuple

import numpy as np

from streamvem.jit.lanes import Floats
from streamvem.settings import ArraySettings


class Selection(NamedTuple):
    used: list[int]  # one at least
    settled: list[int]  # those that have been in use long enough to be the reference
    closeness: Floats  # (N, N) how alike each pair had sounded, or 0 where that was no more than by chance
    in_doubt: bool = False  # whether one that counts as healthy has begun to show a symptom
    misaligned: tuple[int, ...] = ()  # those that hear the same as the reference, but at another time
    clipping: tuple[int, ...] = ()

    def reference(self, settings: ArraySettings) -> int:
        """The reference microphone if it is settled. Else the nearest that is: by position, sound or number."""
        reference, geometry = settings.reference, settings.geometry
        if reference in self.settled:
            return reference
        if geometry:
            return min(self.settled, key=lambda n: math.dist(geometry[n][:2], geometry[reference][:2]))
        return min(self.settled, key=lambda n: abs(n - reference) / 1000 - self.closeness[reference, n])

    def narrowed[Chosen: ArraySettings](self, settings: Chosen) -> Chosen:
        """With `reference` and `geometry` counted within the microphones that are used."""
        if len(self.used) == len(self.closeness) and settings.reference in self.settled:
            return settings
        geometry = settings.geometry and [settings.geometry[n] for n in self.used]
        return settings.model_copy(
            update={"reference": self.used.index(self.reference(settings)), "geometry": geometry}
        )


def every_microphone(count: int) -> Selection:
    return Selection(list(range(count)), list(range(count)), np.zeros((count, count), np.float32))
