"""What a faulty microphone and the input level cost in eSTOI: python -m tests.benchmarks.faults SPEECH NOISE"""

import numpy as np

from streamvem import Enhancer, enhance
from streamvem.evaluation.metrics import estoi, si_sdr
from tests.benchmarks.suite import RATE, Suite, arguments
from tests.harness.faults import FAULTS, spoilt

ONSET, SETTLED = 4 * RATE, 6 * RATE


def enhanced(audio):
    """The output, the seconds from the fault's onset until a microphone was left out, and the last reference."""
    enhancer, pieces, seconds = Enhancer(8, RATE), [], np.nan
    for at in range(0, len(audio), 1024):
        pieces.append(enhancer.process(audio[at : at + 1024]))
        if np.isnan(seconds) and at + 1024 > ONSET and len(enhancer.status().in_use) < 8:
            seconds = (at + 1024 - ONSET) / RATE
    return np.concatenate([*pieces, enhancer.flush()]), seconds, enhancer.status().reference


def main():
    given = arguments(__doc__, [])
    suite = Suite(given.speech, given.noise, 12)
    scenes = [suite.scene(group, index, 5) for group in ("8 diffuse", "8 point", "walking") for index in (0, 1)]
    healthy = [enhance(mixture, RATE) for mixture, _ in scenes]
    print("| Fault | Left out after | Another: mean | Worst | Reference: mean | Worst | Worst, from the same place |")
    print("|---" * 7 + "|")
    for fault in FAULTS:
        cells, delays = "", []
        for channel in (3, 0):
            changes, same_place = [], []
            for (mixture, wanted), good in zip(scenes, healthy, strict=True):
                out, seconds, reference = enhanced(spoilt(mixture, fault, channel, slice(ONSET, None)))
                there = enhance(mixture, RATE, reference=reference or int(fault == "copy")) if channel == 0 else good
                faulty, usual, moved = (estoi(wanted[SETTLED:], each[SETTLED:]) for each in (out, good, there))
                changes.append(faulty - usual)
                same_place.append(faulty - moved)
                delays.append(seconds)
            cells += f" {np.mean(changes):+.3f} | {min(changes):+.3f} |"
        print(f"| {fault} | {np.max(delays):.1f} s |{cells} {min(same_place):+.3f} |", flush=True)
    for level_db in (-60, -6):
        gains = [np.float32(10 ** (level_db / 20) / mixture.std()) for mixture, _ in scenes]
        each = zip(scenes, gains, healthy, strict=True)
        same = min(si_sdr(good, enhance(mixture * gain, RATE)) for (mixture, _), gain, good in each)
        print(f"At {level_db} dBFS, the output matches the usual level's to {same:.0f} dB or better")


if __name__ == "__main__":
    main()
