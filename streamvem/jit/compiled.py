"""How every kernel is compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamvem.jit.cache import KernelCache

# Reordering is allowed; assuming that NaN never occurs is not, since the kernels check for it.
FAST_MATH = ("arcp", "contract", "nsz", "reassoc")


def _cached(dispatcher: Any) -> Any:
    dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher


def _compiled(function: Any, **options: bool) -> Any:
    return numba.njit(function, nogil=True, _nrt=False, error_model="numpy", fastmath=set(FAST_MATH), **options)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a serial function that releases the GIL. It cannot allocate, so it counts no references."""
    return cast(F, _cached(_compiled(function, forceinline=False)))  # else it would take its first caller's


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that only kernels call, and that LLVM always inlines."""
    return cast(F, _compiled(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True))


@intrinsic  # type: ignore[untyped-decorator]
def never_inline(_: Any) -> Any:
    """Keeps LLVM from copying this kernel into each of its callers, whose code would then outgrow the caches."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("noinline")

    return numba.types.void(), generate


def arrays_in(state: Any) -> Iterator[NDArray[Any]]:
    """Those that kernels can change, at any depth of named tuples."""
    if isinstance(state, tuple):
        for part in state:
            yield from arrays_in(part)
    elif isinstance(state, np.ndarray) and state.flags.writeable:
        yield np.asarray(state)


@contextmanager
def undone(*states: Any) -> Iterator[None]:
    """Whatever kernels do to these states meanwhile is undone afterwards."""
    saved = [(array, array.copy()) for array in arrays_in(states)]
    try:
        yield
    finally:
        for array, before in saved:
            array[...] = before
