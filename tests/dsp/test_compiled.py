"""The kernel cache, on a copy of the package's smallest parts and in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamvem

KERNEL = """
from streamvem.dsp.compiled import kernel
from streamvem.dsp.constant import VALUE

@kernel
def answer():
    return VALUE
"""
ASK = "from streamvem.dsp.asked import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "streamvem" / "dsp"
    folder.mkdir(parents=True)
    shutil.copy(Path(streamvem.__file__).parent / "dsp" / "compiled.py", folder)
    (folder.parent / "__init__.py").touch()
    (folder / "asked.py").write_text(KERNEL)
    (folder / "constant.py").write_text("VALUE = 1")
    return folder


def ask(package, cache):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([sys.executable, "-c", ASK], cwd=package.parents[1], env=env, text=True).split()


def test_a_second_run_compiles_nothing_until_an_imported_file_changes(package, tmp_path):
    assert ask(package, tmp_path / "cache") == ["1", "0"]
    assert ask(package, tmp_path / "cache") == ["1", "1"]
    (package / "constant.py").write_text("VALUE = 2")
    assert ask(package, tmp_path / "cache") == ["2", "0"]


def test_kernels_run_with_nowhere_to_cache(package):
    assert ask(package, package / "asked.py" / "no folder can be made under a file") == ["1", "0"]
