"""Compiled kernels on disk.

Numba's own cache notices edits to a kernel's file alone, and fails for good on a damaged file. Here an entry is one
checksummed file, named for everything that its machine code was made from.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import platformdirs
import rocket_fft
from numba.core import caching, compiler, serialize

_PACKAGE = __name__.partition(".")[0]
_CHECKSUM_BYTES = 32
_IMPORT = re.compile(r"^(?:from (\S+) )?import (\([^)]*|.*)", re.MULTILINE)  # parsing each file would slow every start


@functools.cache
def _imports_and_source(module: str) -> tuple[set[str], bytes]:
    """Which of our modules this one imports at its top level, and its text."""
    loaded = sys.modules[module]
    source = Path(loaded.__file__).read_bytes() if getattr(loaded, "__file__", None) else b""  # type: ignore[arg-type]
    names = set()
    for origin, members in _IMPORT.findall(source.decode()):
        base = importlib.util.resolve_name(origin, loaded.__package__) if origin else ""
        names |= {base, *(f"{base}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", members))}
    return {name for name in names if name.partition(".")[0] == _PACKAGE and name in sys.modules}, source


def _sources(modules: set[str]) -> list[bytes]:
    """Of these modules and of all that they import, directly or not."""
    found: set[str] = set()
    while waiting := modules - found:
        found |= waiting
        modules = modules.union(*(_imports_and_source(module)[0] for module in waiting))
    return [_imports_and_source(module)[1] for module in sorted(found)]


def _modules_defining(kind: Any) -> Iterator[str]:
    """Where the records in an argument's type are defined. Their fields and overloads are compiled in too."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        yield kind.instance_class.__module__
    for member in getattr(kind, "types", ()):
        yield from _modules_defining(member)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One function's. Where nothing can be stored, each process compiles what the folder lacks."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        _imports_and_source(function.__module__)  # as it was imported, should the file change before its first call
        chosen = numba.config.CACHE_DIR
        self._folder = Path(chosen) / _PACKAGE if chosen else platformdirs.user_cache_path(_PACKAGE)

    @property
    def cache_path(self) -> Path | None:
        """None if no process could add to it."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder if os.access(self._folder, os.W_OK) else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Kernels use nothing of Numba's runtime, so unlike Numba's cache it need not load that, which is slow."""
        try:
            stored = self._entry(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or not self.cache_path:  # such code holds this process's addresses
            return
        entry, payload = self._entry(signature, result.codegen), serialize.dumps(result._reduce())
        partial = entry.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):  # a full disk only costs the next process its time
            try:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                partial.replace(entry)
            finally:
                partial.unlink(missing_ok=True)

    def _entry(self, signature: Any, codegen: Any) -> Path:
        function, arguments = self._function, getattr(signature, "args", signature)
        modules = {function.__module__, *(module for kind in arguments for module in _modules_defining(kind))}
        versions = sys.implementation.cache_tag, numba.__version__, rocket_fft.__version__, codegen.magic_tuple()
        described = repr((function.__module__, function.__qualname__, str(signature), versions)).encode()
        key = hashlib.sha256(b"\0".join([described, *_sources(modules)])).hexdigest()[:24]
        return self._folder / f"{function.__name__}-{key}.kernel"
