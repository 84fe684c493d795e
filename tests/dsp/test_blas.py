from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from streamvem import Separation
from streamvem.dsp.blas import one_blas_thread
from tests.harness.scenes import RATE
from tests.harness.talkers import at_once


def threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_the_programs_own_limit_comes_back_when_the_last_of_two_callers_leaves():
    first, second = ExitStack(), ExitStack()
    with threadpool_limits(3, "blas"):
        first.enter_context(one_blas_thread())
        second.enter_context(one_blas_thread())
        first.close()
        assert threads() == 1
        second.close()
        assert threads() == 3


def test_separation_runs_on_one_thread_and_restores_the_limit_when_it_is_stopped():
    def stop():
        raise InterruptedError(threads())

    with threadpool_limits(3, "blas"), Separation(4, RATE, 2, pulse=stop) as separation:
        separation.add(at_once(2)[0])
        with pytest.raises(InterruptedError, match="1"):
            separation.finish()
        assert threads() == 3
