"""Imported before NumPy, which reads this as it loads."""

import os

# OpenBLAS's idle threads spin for 2**28 cycles, which costs a short command an eighth of its time on busy cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
