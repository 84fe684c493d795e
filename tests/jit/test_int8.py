"""8-bit products against NumPy's, with each set of instructions that this processor can run, and those for Arm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from streamvem.jit import portable

CHECK = """
import numpy as np
from streamvem.priors.layers import ADD, product, quantised, vector_product

rng = np.random.default_rng(0)
weight, x = rng.choice([-31, 31, 3, -20], (192, 64)), rng.choice([-127, 127, 0, 9], (10, 64)).astype(np.float32)
weight[:8], weight[0] = 0, 126  # so that the scale is 1
weight[8:, :2], x[:3] = np.resize([63, 63, 63, 63, 0, 0, 0, 0], (184, 1)) * [1, -1], 127  # near 16 bits' end
layer, out, spare = quantised(weight, np.arange(64)), np.ones(8 * 64, np.float32), np.zeros(640, np.float32)
expected = np.lib.stride_tricks.sliding_window_view(x.ravel(), 192)[::64].astype(int) @ weight + np.arange(64)
product(x.ravel(), 64, layer, out, ADD, spare)
np.testing.assert_array_equal(out.reshape(8, 64), expected + 1)
vector_product(x.ravel()[320:512], layer, out[:64], spare)
np.testing.assert_array_equal(out[:64], expected[5])

weight = rng.uniform(0.9, 1, (192, 64)) * rng.choice([-1, 1], 64)  # scaled one by one, these would overflow
vector_product(x.ravel()[:192], quantised(weight, np.zeros(64)), out[:64], spare)
np.testing.assert_allclose(out[:64], 127 * weight.sum(axis=0), rtol=0.005)
"""
# LLVM compiles for Arm on any machine, if Numba takes it for the host.
ARM_ASSEMBLY = """
import llvmlite.binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
llvm.Target.from_default_triple = lambda: llvm.Target.from_triple(llvm.get_process_triple())

import numba
from streamvem.jit.int8 import dot
from streamvem.jit.lanes import load, store

@numba.njit("void(float32[::1])", no_cpython_wrapper=True)
def multiply(x):
    store(x, 0, dot(load(x, 0), load(x, 16), load(x, 32), load(x, 48), load(x, 64)))
print(multiply.inspect_asm(multiply.signatures[0]))
"""


def run(program, target):
    settings = portable.numba_settings(Path(), target) if target else {}
    chosen = {f"NUMBA_{name}": value for name, value in settings.items() if name != "CACHE_DIR"}
    return subprocess.check_output([sys.executable, "-c", program], env=os.environ | chosen, text=True)


@pytest.mark.parametrize(
    "target", [None, "generic", *{"x86-64-v3", "generic+dotprod"} & {*portable.runnable_targets()}]
)
def test_sums_are_exact(target):
    run(CHECK, target)


@pytest.mark.parametrize(
    ("target", "instruction"), [("cortex-a72", "sadalp"), ("cortex-a76", "sdot"), ("generic+dotprod", "sdot")]
)
def test_arm_gets_sdot_just_where_the_processor_has_it(target, instruction):
    words = run(ARM_ASSEMBLY, target).split()
    assert [word for word in words if word in ("sadalp", "sdot")] == [instruction] * 8
