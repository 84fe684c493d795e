"""The engine on emulated Raspberry Pis, which `.ci/arm` sets up. Pytest finds this file only when it is named."""

import os
import pickletools
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from streamvem.audio.files import read
from streamvem.jit.cache import _CHECKSUM_BYTES
from tests.arm.outputs import ENGINES
from tests.harness.scenes import power_db

HAS_SDOT = {"cortex-a76": True, "cortex-a72": False}
LARGEST_PEAK_MIB = 1200  # which leaves a 2 GB board room for its system and a running service
ENGINE_TESTS = """
tests/jit/test_fft.py tests/dsp/test_stft.py tests/dsp/test_resample.py tests/vem tests/priors/test_weights.py
tests/enhancement/test_streaming.py::test_one_sample_at_a_time
tests/frontend/test_echo.py::test_the_blocks_do_not_matter
tests/frontend/test_echo.py::test_the_canceller_alone_recovers_every_microphone
tests/jit/test_lanes.py tests/jit/test_int8.py::test_sums_are_exact
"""
WARM = """
import resource, streamvem
streamvem.warm_up_all()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


class Board:
    def __init__(self, processor):
        self._home = Path(os.environ["ARM_FOLDER"], processor)
        self.has_sdot, self.cache = HAS_SDOT[processor], self._home / "kernels"

    def python(self, *arguments, stdout=subprocess.PIPE):
        env = os.environ | {"NUMBA_CACHE_DIR": str(self.cache), "OMP_NUM_THREADS": "1"}
        command = [self._home / "bin/python", *arguments]
        return subprocess.run(command, env=env, text=True, stdout=stdout, check=True).stdout


@pytest.fixture(scope="module", params=HAS_SDOT)
def board(request):
    return Board(request.param)


@pytest.fixture(scope="module")
def recording(request):
    return os.environ.get("ARM_RECORDING") or request.getfixturevalue("demo_file")


@pytest.fixture(scope="module")
def outputs(board, recording, tmp_path_factory):
    path = tmp_path_factory.mktemp("outputs") / "outputs.npz"
    board.python("-m", "tests.arm.outputs", recording, path)
    with np.load(path) as saved:
        return dict(saved)


def instructions(cache, scratch):
    """Counts of those in a cache's machine code, each with its first operand's shape, as in "fmla v.4s" or "fadd s"."""
    counts = Counter()
    for entry in cache.rglob("*.kernel"):
        parts = (part for _, part, _ in pickletools.genops(entry.read_bytes()[_CHECKSUM_BYTES:]))
        scratch.write_bytes(next(part for part in parts if isinstance(part, bytes) and part.startswith(b"\x7fELF")))
        listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "--disassemble", scratch], text=True)
        counts.update(f"{name} {kind}{shape}" for name, kind, shape in re.findall(r"\t(\w+)\t(\w)\d+([.\w]*)", listing))
    return counts


def test_the_first_compilation_fits_a_2_gb_board(board):
    """The slowest by far. Without it, the others take the kernels of the last run."""
    shutil.rmtree(board.cache, ignore_errors=True)
    peak = int(board.python("-c", WARM))
    print(f"{peak} MiB at the peak, with the emulator")
    assert peak < LARGEST_PEAK_MIB


@pytest.mark.usefixtures("outputs")  # which fills the cache
def test_kernels_use_neon_and_sdot_just_where_the_processor_has_it(board, tmp_path):
    counts = instructions(board.cache, tmp_path / "kernel.o")
    vectors = sum(counts[f"{name} v.4s"] for name in ("fmul", "fmla", "fmls"))
    scalars = sum(counts[f"{name} s"] for name in ("fmul", "fmadd", "fmsub", "fnmadd", "fnmsub", "fnmul"))
    dot, widening = counts["sdot v.4s"], counts["sadalp v.4s"]
    print(f"{vectors} float32 products on vectors and {scalars} on scalars; {dot} sdot and {widening} sadalp")
    assert vectors > 10 * scalars
    assert (dot > 0, widening > 0) == (board.has_sdot, not board.has_sdot)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_recording_sounds_as_it_does_on_the_host(outputs, recording, engine):
    """The engines magnify rounding, each by its own amount. So the yardstick is a change in the input's last bits."""
    audio, rate = read(recording)
    nudged = np.nextafter(audio, np.random.default_rng(0).choice(np.float32([-np.inf, np.inf]), audio.shape))
    native = ENGINES[engine](audio, rate)
    arm_db, rounding_db = (
        power_db(native) - power_db(other - native) for other in (outputs[engine], ENGINES[engine](nudged, rate))
    )
    print(f"The difference is {arm_db:.1f} dB below the output, and that of the last bits {rounding_db:.1f} dB")
    assert arm_db > rounding_db - 10


def test_the_engines_tests_pass(board):
    tests = os.environ.get("ARM_TESTS", ENGINE_TESTS).split()
    board.python("-m", "pytest", "--verbose", "--timeout=0", "--no-skips", "-m", "not slow", *tests, stdout=None)
