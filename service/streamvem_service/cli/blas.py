"""Imported before NumPy, which reads this as it loads."""

import os

# The matrices are small, one for each bin. On busy cores, OpenBLAS's threads wait a time slice for each other at each.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
