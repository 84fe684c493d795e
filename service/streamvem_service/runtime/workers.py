"""The processes that carry streams beside the main one, since one interpreter can fill only one core.

The main process keeps all that makes the service one: it admits each stream, and judges its updates.
"""

import asyncio
import itertools
import logging
import math
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from streamvem import SeparationSettings, Settings
from streamvem_service.protocol.messages import Notice, StreamError
from streamvem_service.protocol.queries import StreamQuery
from streamvem_service.runtime.budget import MAIN, Budget, Share
from streamvem_service.runtime.channel import Channel, ChannelClosedError
from streamvem_service.runtime.cost import Cost
from streamvem_service.runtime.host import Host, until
from streamvem_service.runtime.tally import Tally

logger = logging.getLogger(__name__)

# Given new settings it gives their cost, which the stream's share then has, or the refusal. Given a cost, it takes
# the share back to that.
Judge = Callable[[Settings | SeparationSettings | Cost], Awaitable[Cost | Notice]]

_PROGRAM = "streamvem_service.api.worker"
_TICK_S = 0.25
_FROZEN_TICKS = 80
_AFTER_FAILED_START_S = 60.0
# How full an interpreter is.
_MAINS_OWN = 0.05  # for HTTP, uploads and trials
_START_ANOTHER = 0.3
_WAIT_FOR_ANOTHER = 0.6


@dataclass(frozen=True)
class Admitted:
    """A stream that has its room."""

    id: str
    query: StreamQuery
    settings: Settings | SeparationSettings
    cost: Cost


@dataclass(frozen=True)
class Report:
    """A worker's, at each tick."""

    measured_cores: dict[str, float]
    tally: Tally
    wants_spare_time: bool


class Worker:
    """As the main process sees it. The worker calls `judge` and `release`."""

    def __init__(self, number: int, main: Host) -> None:
        self.number, self._main = number, main
        self.ready = self.wants_spare_time = False
        self._streams: dict[str, tuple[Share, Judge, asyncio.Future[StreamError | None]]] = {}
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", _PROGRAM, str(theirs.fileno()), main.limits.model_dump_json()]
            nowhere = subprocess.DEVNULL  # Our standard output may be audio.
            # In a group of its own, since Ctrl+C is for the service.
            self.process = subprocess.Popen(
                command, stdin=nowhere, stdout=nowhere, pass_fds=[theirs.fileno()], process_group=0
            )
        self.channel = Channel(ours, self)

    async def wait_until_ready(self) -> None:
        await until(lambda: self.ready or self.channel.closed.done() or self._main.closing, math.inf)
        if self.channel.closed.done() or self._main.closing:
            raise StreamError("shutting_down", "The process that was to take this stream is stopping. Connect again.")

    async def carry(self, link: socket.socket, heard: bytes, stream: Admitted, share: Share, judge: Judge) -> None:
        """Passes on the socket, and what was `heard` on it. It ends as the stream does, and raises its error."""
        ended = asyncio.get_running_loop().create_future()
        self._streams[stream.id] = share, judge, ended
        try:
            self.channel.tell("carry", heard, stream, passing=link)
            await asyncio.wait([ended, self.channel.closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._streams[stream.id]
        if not ended.done():
            raise StreamError("internal", f"Worker {self.number} was lost.")
        if error := ended.result():
            raise error

    async def judge(self, stream_id: str, wanted: Settings | SeparationSettings | Cost) -> Cost | Notice:
        return await self._streams[stream_id][1](wanted)

    async def release(self, stream_id: str, error: StreamError | None, tally: Tally) -> None:
        """It comes before the client is told, so that its room is free by then."""
        self._main.tally.add(tally)
        self._streams[stream_id][2].set_result(error)
        while stream_id in self._streams:  # `carry` takes a few passes of the loop to end.
            await asyncio.sleep(0)

    async def follow(self, spare_cores: Callable[[int], float]) -> None:
        """Warms it up, and then trades its spare time for its report, until it is gone or frozen."""
        await self.channel.ask("warm_up")
        self.ready = True
        logger.info("Worker %d is ready, as process %d", self.number, self.process.pid)
        while True:
            answer = asyncio.ensure_future(self.channel.ask("tick", spare_cores(self.number)))
            for _ in range(_FROZEN_TICKS):  # They are counted, since the whole machine may have stood still.
                if (await asyncio.wait([answer], timeout=_TICK_S))[0]:
                    break
            else:
                answer.cancel()
                return logger.warning("Worker %d has not answered for %g s", self.number, _FROZEN_TICKS * _TICK_S)
            self._take(answer.result())
            await asyncio.wait([self.channel.closed], timeout=_TICK_S)

    def _take(self, report: Report) -> None:
        self._main.tally.add(report.tally)
        self.wants_spare_time = report.wants_spare_time
        for stream_id in report.measured_cores.keys() & self._streams.keys():
            self._streams[stream_id][0].measured.value = report.measured_cores[stream_id]


class Workers:
    """For use on the event loop only. `lost` counts those that were."""

    def __init__(self, main: Host, budget: Budget) -> None:
        self._main, self._budget = main, budget
        self._running: dict[Worker, asyncio.Task[None]] = {}
        self._numbers = itertools.count(MAIN + 1)
        self._kept = 0
        self._start_after = 0.0
        self.lost = 0

    @property
    def ready(self) -> list[Worker]:
        return [worker for worker in self._running if worker.ready]

    def keep(self, count: int) -> None:
        """So many run from now on, even with nothing to do."""
        self._kept = count
        while len(self._running) < count and self._start():
            pass

    def choose(self) -> Worker | None:
        """For a new stream: the process with the least to do, which is None if that is the main one."""
        filled = self._budget.interpreters()

        def fullness(worker: Worker | None) -> float:
            return filled[worker.number] if worker else filled[MAIN] + _MAINS_OWN

        if min(map(fullness, (None, *self._running))) > _START_ANOTHER:
            self._start()
        best = min((None, *self.ready), key=fullness)
        return best if fullness(best) < _WAIT_FOR_ANOTHER else min((None, *self._running), key=fullness)

    def spare_cores(self, process: int = MAIN) -> float:
        """Shared alike with the other processes that have work for it."""
        wanting = {each.number for each in self._running if each.wants_spare_time}
        return self._budget.spare_cores(process, len(wanting | {process, MAIN if self._main.turns.wanted else process}))

    def tell(self, method: str) -> None:
        for worker in self._running:
            worker.channel.tell(method)

    async def wait_for_goodbyes(self, timeout_s: float) -> None:
        """Until their last sockets have closed."""
        answers = (worker.channel.ask("wait_for_goodbyes") for worker in self.ready)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*answers, return_exceptions=True), timeout_s)

    def _start(self) -> bool:
        if len(self._running) >= self._budget.room.workers or self._main.closing:
            return False
        if time.monotonic() < self._start_after:
            return False
        try:
            worker = Worker(next(self._numbers), self._main)
        except OSError as error:
            self._pause_starting(f"Cannot start a worker: {error}")
            return False
        self._running[worker] = asyncio.create_task(self._supervise(worker))
        return True

    async def _supervise(self, worker: Worker) -> None:
        try:
            with suppress(ChannelClosedError, RuntimeError):
                await worker.follow(self.spare_cores)
        finally:  # Also when the loop ends, which cancels this.
            del self._running[worker]
            worker.process.kill()
            status = await asyncio.to_thread(worker.process.wait)
            await asyncio.wait([worker.channel.closed])  # Its sockets close only while the loop runs.
        self.lost += 1
        if worker.ready:
            logger.warning("Worker %d ended with status %d. Its clients must connect again", worker.number, status)
            self.keep(self._kept)
        else:
            self._pause_starting(f"Worker {worker.number} ended with status {status} as it started")

    def _pause_starting(self, cause: str) -> None:
        logger.warning("%s. None is started for %g s", cause, _AFTER_FAILED_START_S)
        self._start_after = time.monotonic() + _AFTER_FAILED_START_S
        asyncio.get_running_loop().call_later(_AFTER_FAILED_START_S + _TICK_S, self.keep, self._kept)
