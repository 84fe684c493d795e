"""Compiling kernels before they are needed. `python -m streamvem.warm [PART...]` fills the cache on disk."""

import sys
import threading
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from numba.core import event

from streamvem.dsp.lanes import Floats
from streamvem.enhancer import warm_up
from streamvem.recording import enhance
from streamvem.settings import Settings

Part = Literal["separation", "live-separation", "batch"]
PARTS: tuple[Part, ...] = get_args(Part)

_RATE = 16000


def _sound() -> Floats:
    return np.random.default_rng(0).standard_normal((_RATE // 2, 2), np.float32) / np.float32(10)


def _separation(mode: str) -> None:
    from streamvem.separation.recording import separate  # a service need not wait for this import to be ready

    separate(_sound(), _RATE, 2, mode=mode, delays=[[0, 1e-4], [1e-4, 0]])


def _batch() -> None:
    for preset in get_args(Settings.model_fields["preset"].annotation):
        enhance(_sound(), _RATE, mode="batch", preset=preset, batch_iterations=2, geometry=[[0, 0], [0.1, 0]])


_EXERCISES: dict[str, Callable[[], None]] = {
    "live": warm_up,
    "separation": lambda: _separation("batch"),
    "live-separation": lambda: _separation("live"),
    "batch": _batch,
}


def warm_up_all() -> None:
    """Like `warm_up`, and also for batch mode and separation. Later processes find the kernels in the cache."""
    for exercise in _EXERCISES.values():
        exercise()


class _CacheMissError(Exception):
    def __init__(self, can_be_cached: bool) -> None:
        self.can_be_cached = can_be_cached


class _NoCompiling(event.Listener):  # type: ignore[misc]
    """Stops its own thread where Numba has looked in the cache in vain."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, started: event.Event) -> None:
        if threading.current_thread() is self._thread:
            raise _CacheMissError(started.data["dispatcher"].stats.cache_path is not None)

    def on_end(self, _: event.Event) -> None:
        pass


def load_cached(part: Part) -> bool:
    """Load a part's kernels, and compile none. False if some are missing that another process could cache."""
    try:
        with event.install_listener("numba:compile", _NoCompiling()):
            _EXERCISES[part]()
    except _CacheMissError as miss:
        return not miss.can_be_cached
    return True


if __name__ == "__main__":
    for name in sys.argv[1:] or _EXERCISES:
        _EXERCISES[name]()
