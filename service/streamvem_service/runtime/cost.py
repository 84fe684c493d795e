"""What a stream costs on this machine, found by trying its settings on a moment of noise."""

import functools
import gc
import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamvem import SeparationSettings, Settings
from streamvem.settings import OutputSettings
from streamvem_service.live.session import engine_for
from streamvem_service.protocol.queries import StreamQuery

MESSAGE_S = 0.032  # The messages for which costs are stated.
INLINE_S = 0.002  # Work that takes longer leaves the event loop for a thread.

_LIVE_BLOCK_S = 0.016  # between the messages to a listener
_ROUND_MESSAGES = 4  # The stages make their decisions once in so many.
_ROUNDS = 5
_LONGEST_TRIAL_S = 0.04  # of CPU time
# A trial has the processor's caches to itself, and no socket. tests/benchmarks/load.py shows how well these fit.
_COLD_CACHES = 1.5
_SOCKET = 3.4  # times the lightest engine, which is mostly Python too
_THREAD = 7.0  # likewise: the engine's own Python, and the way to a thread and back
_TALKERS = 2.2  # Separation has more to do for voices than for noise.
_BUFFER_BYTES = 2**19
_SCRATCH = 1.25
_REMEMBERED = 1024
_TRIALS, _BETWEEN_TRIALS_S = 3, 30.0
# So that turning a focus or a gain needs no new trial.
_FREE = {*OutputSettings.model_fields, "max_attenuation_db", "tolerance"} - {"array", "microphones", "playback"}
_ALIKE_ONCE_SET = {"focus", "geometry", "delays", "directions"}


@dataclass(frozen=True)
class Cost:
    """Of a stream in real time."""

    cores: float
    serial: float  # The part of `cores` that needs Python's interpreter, of which a process has one.
    bytes: float
    engine: float = 0.0  # The part of `cores` that is not the socket's. It is 0 if the engine was not run.


NOTHING = Cost(0, 0, 0)


@dataclass(frozen=True)
class _Known:
    cost: Cost
    trials: int
    until: float


class Costs:
    """Remembers the best of a few trials, since one at a bad moment would turn streams away for good.

    `known` is for any thread, and `measure` for one at a time.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._known: dict[str, _Known] = {}
        self._clock = clock

    def known(self, query: StreamQuery, settings: Settings | SeparationSettings) -> Cost | None:
        """None if a trial is due."""
        known = self._known.get(_key(query, settings))
        return known.cost if known and self._clock() < known.until else None

    def measure(self, query: StreamQuery, settings: Settings | SeparationSettings, room: float = math.inf) -> Cost:
        """An engine of over `room` bytes is not run. Raises ValueError for settings that do not suit the stream."""
        if known := self.known(query, settings):
            return known
        cores, size = _trial(query, settings, room)
        cores *= _COLD_CACHES * (_TALKERS if isinstance(settings, SeparationSettings) else 1)
        inline = cores * MESSAGE_S <= INLINE_S
        carrying = _mono_cores() * (_SOCKET if inline else _THREAD)
        cost = Cost(cores + carrying, carrying + cores * inline, size, cores)
        return self._remember(_key(query, settings), cost) if size <= room else cost

    def _remember(self, key: str, cost: Cost) -> Cost:
        trials = 1
        if earlier := self._known.get(key):
            cost, trials = min(earlier.cost, cost, key=lambda each: each.cores), earlier.trials + 1
        elif len(self._known) == _REMEMBERED:
            del self._known[next(iter(self._known))]
        self._known[key] = _Known(cost, trials, self._clock() + _BETWEEN_TRIALS_S if trials < _TRIALS else math.inf)
        return cost


def live_cost(cores: float, listeners: int) -> Cost:
    """Of the live source, whose engine takes `cores`."""
    if not cores:
        return NOTHING
    sending = listeners * message_seconds() / _LIVE_BLOCK_S
    return Cost(min(cores, 1) + sending, min(cores, _THREAD * _mono_cores() * MESSAGE_S / _LIVE_BLOCK_S) + sending, 0)


def relay_cores() -> float:
    """To pass the data of a stream between TLS and a worker."""
    return message_seconds() / MESSAGE_S


def message_seconds() -> float:
    """The CPU time to read a message and answer it, besides the engine's. The first call makes a trial."""
    return _SOCKET * _mono_cores() * MESSAGE_S


@functools.cache
def _mono_cores() -> float:
    """Without the learned prior, whose cost follows the processor's vector instructions and not its Python."""
    return _trial(StreamQuery(sample_rate=16000, channels=1), Settings(prior="blind"), math.inf)[0]


def _key(query: StreamQuery, settings: Settings | SeparationSettings) -> str:
    fields = settings.model_dump(exclude=_FREE | _ALIKE_ONCE_SET)
    fields |= {name: bool(getattr(settings, name, None)) for name in _ALIKE_ONCE_SET}
    return json.dumps(fields | query.model_dump(exclude={"encoding", "status_interval_ms"}), sort_keys=True)


def _trial(query: StreamQuery, settings: Settings | SeparationSettings, room: float) -> tuple[float, float]:
    """Cores and bytes. It counts this thread's CPU time and takes the best round, so a busy machine changes little."""
    engine, random = engine_for(query, settings), np.random.default_rng(0)
    if (size := _bytes_of(engine)) > room:  # Its pages are not touched yet.
        return 0.0, size
    samples, rounds = round(MESSAGE_S * query.sample_rate), list[float]()
    # The first round touches new memory, and may load kernels.
    while len(rounds) < _ROUNDS and sum(rounds[1:]) < _LONGEST_TRIAL_S:
        noise = random.standard_normal((_ROUND_MESSAGES, samples, query.channels + 1), np.float32) / np.float32(30)
        messages = noise[..., 1:] + noise[..., :1]  # With nothing in common, microphones would be left out.
        began, cpu_before = time.perf_counter(), time.thread_time()
        for message in messages:
            engine.process(message)
        cpu_s, elapsed_s = time.thread_time() - cpu_before, time.perf_counter() - began
        rounds.append(min(cpu_s or elapsed_s, elapsed_s))  # Windows counts CPU time in ticks longer than a round.
    return min(rounds) / (_ROUND_MESSAGES * MESSAGE_S), _bytes_of(engine)


def _bytes_of(engine: object) -> float:
    return _BUFFER_BYTES + _SCRATCH * sum(array.nbytes for array in _arrays_in(engine))


def _arrays_in(engine: object) -> Iterator[np.ndarray]:
    """Those that own their memory."""
    seen, waiting = set(), [engine]
    while waiting:
        each = waiting.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, np.ndarray):
            if each.base is None:
                yield each
            waiting.append(each.base)
        elif isinstance(each, tuple | list | dict) or type(each).__module__.startswith("streamvem."):
            waiting += gc.get_referents(each)
