"""Live direction errors, false talkers and the cost of status(): python -m tests.benchmarks.direction SPEECH NOISE"""

import time

import numpy as np

from streamvem import Enhancer
from streamvem.evaluation.studio import Studio, at_snr, ring, row
from tests.benchmarks.suite import RATE, Suite, arguments, settings_named
from tests.harness.directions import READING, azimuth_errors, directions

SECONDS, SCENES = 10, 5
ARRAYS = {"4, ring of 32 mm": ring(4, 0.032), "8, ring of 80 mm": ring(8, 0.08), "8, row at 50 mm": row(8, 0.05)}


def scenes(suite, geometry, degrees_a_second):
    """(mixture, speech, true azimuth at each sample). The noise is diffuse and from one place by turns."""
    studio, rng = Studio(geometry, t60=0.2), np.random.default_rng(0)
    for index in range(SCENES):
        path = rng.uniform(30, 50) + np.linspace(0, degrees_a_second * SECONDS, 41)
        path = path[::-1] if index % 3 == 1 else path
        heard = studio.play(suite.cut(rng, suite.voices, index), path if degrees_a_second else path[0])
        if index % 2:
            noise = studio.play(suite.cut(rng, suite.noises, index), 200, 1.8).image
        else:
            noise = studio.surround(suite.noises[index % len(suite.noises)], suite.samples)
        yield heard.image + at_snr(heard.image, noise, 10), heard.early, np.linspace(path[0], path[-1], suite.samples)


def accuracy(scenes, geometry, settings):
    errors, answered = [], []
    for mixture, speech, truth in scenes:
        found = directions(mixture, geometry=geometry.tolist(), **settings)
        errors.append(azimuth_errors(found, truth))
        speaking = speech.reshape(-1, READING).std(axis=1) > 0.3 * speech.std()
        answered += [direction is not None for direction in np.array(found)[speaking]]
    median, high = np.percentile(np.concatenate(errors), [50, 90])
    return f"{median:.1f} | {max(map(np.median, errors)):.1f} | {high:.1f} | {np.mean(answered):.0%}"


def status_microseconds(mixture, geometry):
    enhancer, spent = Enhancer(len(geometry), RATE, geometry=geometry.tolist()), {True: [], False: []}
    for block in np.concatenate([mixture, 0 * mixture]).reshape(-1, READING, len(geometry)):
        enhancer.process(block)
        started = time.thread_time()
        speaking = enhancer.status().direction is not None
        spent[speaking].append(time.thread_time() - started)
    return [1e6 * np.median(spent[speaking]) for speaking in (True, False)]


def main():
    args = arguments(__doc__, ["default", "prior=blind"])
    suite, systems = Suite(args.speech, args.noise, SECONDS), {name: settings_named(name) for name in args.systems}
    print("| Microphones | Talker | System | Median | Worst scene's median | 90th percentile | Speech answered |")
    for array, geometry in ARRAYS.items():
        for talker, speed in {"walks": 10, "stands": 0}.items():
            made = list(scenes(suite, geometry, speed))
            for name, settings in systems.items():
                print(f"| {array} | {talker} | {name} | {accuracy(made, geometry, settings)} |", flush=True)
    speaking, silent = status_microseconds(made[0][0], geometry)
    print(f"status() with 8 microphones: {speaking:.0f} us of CPU with a direction, {silent:.0f} us without")

    studio = Studio(ring(4, 0.032), t60=0.2)
    for path, noise in zip(sorted(args.noise.iterdir()), suite.noises, strict=True):
        alone = studio.play(np.resize(noise, 2 * suite.samples), 200, 1.8).image
        alone = at_snr(alone, alone, 0)
        shares = {name: np.mean([d is not None for d in directions(alone, **s)]) for name, s in systems.items()}
        print(f"A direction in {path.stem} alone:", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))


if __name__ == "__main__":
    main()
