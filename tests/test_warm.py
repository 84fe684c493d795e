import subprocess
import sys

PROGRAM = """
import gc, sys
import soundfile, streamvem
from numba.core.registry import CPUDispatcher

def kernels():
    found = (each for each in gc.get_objects() if type(each) is CPUDispatcher)
    return {(each.__name__, kinds) for each in found for kinds in each.overloads}

streamvem.warm_up()
ready, (audio, rate) = kernels(), soundfile.read(sys.argv[1], 64000, dtype="float32")
for settings in ({}, {"geometry": [[n / 20, n % 2 / 20] for n in range(8)]}):
    enhancer, directions = streamvem.Enhancer(8, rate, **settings), []
    for block in audio.reshape(-1, 512, 8):
        enhancer.process(block)
        directions.append(enhancer.status().direction)
    assert any(directions)
assert kernels() == ready, sorted(name for name, _ in kernels() - ready)
"""


def test_after_warming_up_neither_audio_nor_a_status_waits_for_a_kernel(demo_file):
    done = subprocess.run([sys.executable, "-c", PROGRAM, demo_file], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
