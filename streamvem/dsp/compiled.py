"""How every kernel is compiled and cached, and how its state reaches it."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numba
import platformdirs
from numba.core import caching
from numba.experimental import structref

from streamvem.dsp import portable

portable.use_fastest()

F = TypeVar("F", bound=Callable[..., Any])
State = TypeVar("State")

# Reordering is allowed; assuming that NaN never occurs is not, since the kernels check for it.
FAST_MATH = ("arcp", "contract", "nsz", "reassoc")
_PACKAGE_PARENT = Path(__file__).parents[2]


@functools.cache
def _source_digest(path: Path) -> str:
    """A hash of a file and of all that it imports from this package, directly or not."""
    source = path.read_text(encoding="utf-8")
    parts = []
    for package, names in re.findall(r"^from (streamvem[\w.]*) import (.*)", source, re.MULTILINE):
        home = _PACKAGE_PARENT.joinpath(*package.split("."))
        files = [home.with_suffix(".py"), *(home / f"{name}.py" for name in re.findall(r"\w+", names))]
        parts += [_source_digest(file) for file in files if file.is_file()]
    return hashlib.sha256("".join([source, *parts]).encode()).hexdigest()[:16]


class _ReadOnlyLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyResults(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_ReadOnlyLocator,)


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own refuses a folder that it cannot write to. What this one lacks, each process compiles for itself."""

    _impl_class = _ReadOnlyResults
    cache_path = None  # tells `warm` that no other process could add to it

    def save_overload(self, signature: Any, result: Any) -> None:
        pass


def _cached(dispatcher: Any, source: str | None = None) -> Any:
    # Numba notices edits to a kernel's own file alone, so each version of its imports gets a folder.
    users_folder = numba.config.CACHE_DIR
    root = Path(users_folder) / "streamvem" if users_folder else platformdirs.user_cache_path("streamvem")
    folder = root / _source_digest(Path(source or dispatcher.py_func.__code__.co_filename))
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    numba.config.CACHE_DIR = str(folder)
    try:
        if os.access(folder, os.W_OK):
            dispatcher.enable_caching()
        elif os.access(folder, os.R_OK):
            dispatcher._cache = _ReadOnlyCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = users_folder
    return dispatcher


def _compiled(function: Any, **options: bool) -> Any:
    return numba.njit(function, nogil=True, error_model="numpy", fastmath=set(FAST_MATH), **options)


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL. It cannot allocate, so it counts no references."""
    return cast(F, _cached(_compiled(function, _nrt=False)))


def entry_kernel(function: F) -> F:
    """Like `kernel`, for a function that opens a `Handle` or allocates."""
    return cast(F, _cached(_compiled(function, _nrt=True)))


def inlined(function: F) -> F:
    """Compile a helper that only kernels call, and that LLVM always inlines."""
    return cast(F, _compiled(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True))


@structref.register
class _HandleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Handle(structref.StructRefProxy, Generic[State]):  # type: ignore[misc]
    """A named tuple of arrays, converted for Numba once. Passing the tuple itself costs microseconds a call."""

    state: State


structref.define_proxy(Handle, _HandleType, ["state"])


def _wrap(state: State) -> Handle[State]:
    return Handle(state)


@functools.cache
def _wrapper_for(kind: type) -> Any:
    # Cached beside the state's own kernels: one shared index would keep naming types that an upgrade removed.
    return _cached(_compiled(_wrap, _nrt=True), inspect.getfile(kind))


def handle(state: State) -> Handle[State]:
    """Wrap state for kernels, which read it as `.state`. The arrays stay shared with the caller."""
    kind: type = type(state)
    return cast(Handle[State], _wrapper_for(kind)(state))
