"""Compiling kernels with Numba: vector numbers, options and the cache."""

from streamvem.jit import portable

portable.use_fastest()  # before Rocket-FFT is imported, which fixes Numba's target
