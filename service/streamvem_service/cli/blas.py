"""Imported before NumPy, which reads this as it loads."""

import os

# The library never uses more, and OpenBLAS would start one for each core, which spin for a while.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
