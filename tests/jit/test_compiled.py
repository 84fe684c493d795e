"""The kernel cache, on a copy of the package's smallest parts and in fresh processes."""

import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import streamvem
from streamvem.jit import portable
from streamvem.jit.compiled import kernel
from streamvem.jit.handle import Handle
from tests.harness.programs import READ_ONLY, sandbox

KERNEL = """
from streamvem.jit.compiled import kernel
from streamvem.jit.constant import VALUE

@kernel
def answer():
    return VALUE
"""
ASK = "from streamvem.jit.asked import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "streamvem" / "jit"
    folder.mkdir(parents=True)
    for name in ("__init__.py", "cache.py", "compiled.py", "portable.py"):
        shutil.copy(Path(streamvem.__file__).parent / "jit" / name, folder)
    (folder.parent / "__init__.py").touch()
    (folder / "asked.py").write_text(KERNEL)
    (folder / "constant.py").write_text("VALUE = 1")
    return folder


def ask(package, cache, under=(), question=ASK, **variables):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    command = [*under, sys.executable, "-c", question]
    return subprocess.check_output(command, cwd=package.parents[1], env=env, text=True).split()


def test_a_second_run_compiles_nothing_until_an_imported_file_changes(package, tmp_path):
    assert ask(package, tmp_path / "cache") == ["1", "0"]
    assert ask(package, tmp_path / "cache") == ["1", "1"]
    (package / "constant.py").write_text("VALUE = 2")
    assert ask(package, tmp_path / "cache") == ["2", "0"]


@pytest.mark.parametrize(
    "importing",
    [
        "from .constant import VALUE",
        "from streamvem.jit import (\n    VALUE,\n)",
        "from . import constant as c\nVALUE = c.VALUE",
    ],
)
@pytest.mark.slow
def test_a_change_is_seen_through_any_kind_of_import(package, tmp_path, importing):
    (package / "__init__.py").write_text("from .constant import VALUE" * ("(" in importing))
    (package / "asked.py").write_text(KERNEL.replace("from streamvem.jit.constant import VALUE", importing))
    assert ask(package, tmp_path / "cache") == ["1", "0"]
    (package / "constant.py").write_text("VALUE = 2")
    assert ask(package, tmp_path / "cache") == ["2", "0"]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-900], lambda data: data[:900] + bytes(900) + data[1800:]]
)
@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_and_mended(package, tmp_path, damage):
    ask(package, tmp_path / "cache")
    for path in filter(Path.is_file, (tmp_path / "cache").rglob("*")):
        path.write_bytes(damage(path.read_bytes()))
    assert [ask(package, tmp_path / "cache") for _ in range(2)] == [["1", "0"], ["1", "1"]]


@pytest.mark.slow
def test_kernels_run_when_the_disk_is_full(package, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert ask(package, tmp_path / "cache", question=full + ASK) == ["1", "0"]
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


@pytest.mark.slow
def test_kernels_run_with_nowhere_to_cache(package):
    assert ask(package, package / "asked.py" / "no folder can be made under a file") == ["1", "0"]


@pytest.mark.slow
def test_a_read_only_cache_is_read_and_what_it_lacks_is_compiled(package, tmp_path):
    ask(package, tmp_path / "cache")
    assert ask(package, tmp_path / "cache", [*sandbox(), *READ_ONLY]) == ["1", "1"]
    next((tmp_path / "cache").rglob("*.kernel")).unlink()
    assert ask(package, tmp_path / "cache", [*sandbox(), *READ_ONLY]) == ["1", "0"]


def test_portable_kernels_are_taken_only_for_a_class_that_the_processor_belongs_to(package, tmp_path):
    def chosen():
        question = "import streamvem.jit.compiled; from numba import config as c; print(c.CPU_NAME, c.CPU_FEATURES)"
        return "".join(ask(package, tmp_path / "cache", question=question, STREAMVEM_KERNELS=str(tmp_path)))

    runnable = portable.runnable_targets()
    for foreign in {"generic", "generic+dotprod", "x86-64-v3", "x86-64-v4"} - set(runnable):
        (tmp_path / foreign).mkdir()
    assert chosen() == "NoneNone"
    for target in reversed(runnable):
        (tmp_path / target).mkdir()
        assert chosen() == target


class Counts(NamedTuple):
    seen: np.ndarray
    step: float


def test_a_handle_shares_its_arrays_and_keeps_them_only_while_it_lives():
    @kernel
    def count(counts):
        counts.state.seen[1] += counts.state.step

    handle = Handle(Counts(np.zeros(2), 1.5))
    seen = weakref.ref(handle.state.seen)
    count(handle)
    count(handle)
    assert seen().tolist() == [0, 3]
    del handle
    assert seen() is None
