"""Prints, once a second, how loud the live audio is before and after enhancement.

python examples/listen_levels.py [URL] [SECONDS]
"""

import os
import sys

import numpy as np

from streamvem_service.client import Listener


def main(url: str = "http://127.0.0.1:8000", seconds: str = "10") -> None:
    with Listener(url, token=os.environ.get("STREAMVEM_TOKEN"), raw=True) as listener:
        blocks = iter(listener)
        for _ in range(int(seconds)):
            second = next(blocks)
            while len(second) < listener.ready["sample_rate"]:
                second = np.concatenate([second, next(blocks)])
            enhanced_db, raw_db = 10 * np.log10(np.mean(second**2, axis=0) + 1e-12)
            print(f"raw {raw_db:.1f} dBFS, enhanced {enhanced_db:.1f} dBFS")


if __name__ == "__main__":
    main(*sys.argv[1:])
