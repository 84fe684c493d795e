"""How benchmarks print times."""

import numpy as np


def spread(seconds):
    median, high, worst = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"median {median:.1f} ms, 99th percentile {high:.1f} ms, worst {worst:.1f} ms ({len(seconds)} measurements)"
