"""What a faulty microphone and the input level cost in eSTOI: python -m tests.benchmarks.faults SPEECH NOISE"""

import numpy as np

from streamvem import Enhancer, enhance
from streamvem.evaluation.metrics import estoi, si_sdr
from tests.benchmarks.suite import RATE, STUDIOS, Suite, arguments
from tests.harness.faults import FAULTS, spoilt

GROUPS = [group for group in ("8 diffuse", "8 point", "walking") for _ in range(2)]
# The faulty channel, the second at which it fails, and whether the geometry is given.
CASES = {
    "Another": (3, 4, False),
    "Reference": (0, 4, False),
    "From the start, with geometry": (0, 0, True),
    "Without": (0, 0, False),
}


def enhanced(audio, onset, geometry):
    """The output, and the seconds from the fault's onset until a microphone was left out."""
    enhancer, pieces, seconds = Enhancer(8, RATE, geometry=geometry), [], np.nan
    for at in range(0, len(audio), 1024):
        pieces.append(enhancer.process(audio[at : at + 1024]))
        if np.isnan(seconds) and at + 1024 > onset and len(enhancer.status().in_use) < 8:
            seconds = (at + 1024 - onset) / RATE
    return np.concatenate([*pieces, enhancer.flush()]), seconds


def main():
    given = arguments(__doc__, [])
    suite = Suite(given.speech, given.noise, 12)
    scenes = [suite.scene(group, index % 2, 5) for index, group in enumerate(GROUPS)]
    healthy = [enhance(mixture, RATE) for mixture, _ in scenes]
    print(f"| Fault | Left out after | {' | '.join(CASES)} |\n" + "|---" * (len(CASES) + 2) + "|")
    for fault in FAULTS:
        cells, delays = "", []
        for channel, second, placed in CASES.values():
            changes, onset, settled = [], second * RATE, slice((second + 2) * RATE, None)
            for group, (mixture, wanted), good in zip(GROUPS, scenes, healthy, strict=True):
                geometry = STUDIOS[group].microphones.tolist() if placed else None
                out, seconds = enhanced(spoilt(mixture, fault, channel, slice(onset, None)), onset, geometry)
                changes.append(estoi(wanted[settled], out[settled]) - estoi(wanted[settled], good[settled]))
                delays.append(seconds)
            cells += f" {np.mean(changes):+.3f} ({min(changes):+.3f}) |"
        print(f"| {fault} | {np.max(delays):.1f} s |{cells}", flush=True)
    for level_db in (-60, -6):
        gains = [np.float32(10 ** (level_db / 20) / mixture.std()) for mixture, _ in scenes]
        each = zip(scenes, gains, healthy, strict=True)
        same = min(si_sdr(good, enhance(mixture * gain, RATE)) for (mixture, _), gain, good in each)
        print(f"At {level_db} dBFS, the output matches the usual level's to {same:.0f} dB or better")


if __name__ == "__main__":
    main()
