"""Which process gets a stream, and when another is started."""

import asyncio
import socket
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from streamvem_service.config.options import Limits
from streamvem_service.runtime import workers
from streamvem_service.runtime.budget import MAIN, USABLE, Budget, Room
from streamvem_service.runtime.cost import Cost
from streamvem_service.runtime.host import Host, until
from streamvem_service.runtime.workers import Workers
from tests.harness.waiting import wait_for

TENTH = Cost(0.099 * USABLE, 0.099 * USABLE, 0)


def pool(most):
    budget = Budget(Room(8, 1, most))
    return Workers(Host(Limits(), float), budget), budget


@pytest.mark.parametrize(("streams", "placed"), [(6, [6]), (8, [6, 2]), (11, [6, 4, 1]), (30, [10, 10, 10])])
def test_workers_start_as_the_load_grows_and_no_stream_waits_for_one_while_another_has_room(streams, placed):
    async def main():
        (running, budget), chosen = pool(2), Counter()
        with ExitStack() as stack:
            for _ in range(streams):
                number = worker.number if (worker := running.choose()) else MAIN
                stack.enter_context(budget.admit(TENTH, number))
                chosen[number] += 1
        await asyncio.sleep(0)
        return chosen

    assert asyncio.run(main()) == dict(enumerate(placed))


def test_the_end_of_the_loop_leaves_no_socket_open_however_late_it_is_noticed(monkeypatch):
    links, receive = [], socket.recv_fds

    def receive_late(link, *sizes):
        links.append(link)
        try:
            return receive(link, *sizes)
        finally:
            time.sleep(0.3)

    async def main():
        pool(1)[0].keep(1)
        await until(lambda: links, 60)

    monkeypatch.setattr(socket, "recv_fds", receive_late)
    asyncio.run(main())
    wait_for(lambda: links[0].fileno() == -1, 10)


def test_a_worker_that_cannot_start_is_not_started_over_and_over(monkeypatch, caplog):
    monkeypatch.setattr(workers, "_PROGRAM", "no_such_program")

    async def main():
        running, _ = pool(1)
        running.keep(1)
        await until(lambda: running.lost, 60)
        running.keep(1)
        return running.lost, len(asyncio.all_tasks())

    assert asyncio.run(main()) == (1, 1)
    assert "ended with status 1 as it started" in caplog.text
