"""The one interface between the sliding window and a speech prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.extending import overload

from streamvem.vem.constants import Model
from streamvem.vem.statistics import BeamStatistics, Masks

type Step[State] = Callable[[State, BeamStatistics, Masks], None]
_priors: dict[type, Prior[Any]] = {}


@dataclass(frozen=True)
class Prior[State]:
    """A kind of prior. One stream's state is a named tuple of arrays, which the two kernels update in place."""

    state_type: type[State]
    start: Callable[[int, int, float], State]  # from the bins, the lag and the hop in seconds
    adopt: Callable[[State, State], None]  # the first takes over what the second learned
    expect: Step[State]  # sees the newest frame through the predicted RTF; sets the masks' presence
    refine: Step[State]  # sees the frame to emit through the smoothed RTF; sets all the masks
    model: Callable[[State], Model]  # how far the window may trust this prior

    def __post_init__(self) -> None:
        _priors[self.state_type] = self


def _dispatching(name: str) -> Step[Any]:
    """A function for kernels to call, which Numba resolves by the type of the state."""

    def step(state: Any, stats: BeamStatistics, masks: Masks) -> None:
        getattr(_priors[type(state)], name)(state, stats, masks)

    def choose(state: Any, stats: BeamStatistics, masks: Masks) -> Step[Any]:
        chosen = getattr(_priors[state.instance_class], name)
        return lambda state, stats, masks: chosen(state, stats, masks)

    overload(step, strict=False, jit_options={"_nrt": False, "forceinline": True})(choose)
    return step


expect, refine = _dispatching("expect"), _dispatching("refine")
