"""What each part of the engine adds, by taking it out with no retraining.

python -m tests.benchmarks.ablation SPEECH NOISE
"""

import dataclasses
import functools

import numpy as np

from streamvem.chain.chain import Chain
from streamvem.enhancement.live import LiveEnhancement
from streamvem.frontend.stages import front_end
from streamvem.priors.learned import LEARNED, MASKS, start
from streamvem.priors.network import OUTPUTS
from streamvem.priors.weights import SHIPPED, read_weights, weights_from
from streamvem.settings import Settings
from tests.benchmarks.quality import compare
from tests.benchmarks.suite import RATE, arguments


def variant(model=(), unused_taps=(), microphones=None, **changes):
    arrays, settings = read_weights(SHIPPED), Settings(**changes)
    for part in ("weight", "bias"):
        head = arrays[f"filter.head.{part}"]
        head[..., np.isin(np.arange(head.shape[-1]) % OUTPUTS - MASKS, unused_taps)] = 0
    weights = weights_from(arrays)
    weights = weights._replace(model=weights.model._replace(**dict(model)))
    prior = dataclasses.replace(LEARNED, start=functools.partial(start, weights=weights))

    def run(audio):
        heard = audio[:, :microphones]
        stages, count = front_end(heard.shape[1], RATE, settings)
        return Chain(heard.shape[1], RATE, [*stages, LiveEnhancement(count, RATE, settings, prior)]).run(heard)[:, 0]

    return run


def main():
    variants = {
        "Nothing": variant(),
        "All microphones but one": variant(microphones=1),
        "E-a: the channel is never learned": variant({"mismatch": 1e12}),
        "The drift: the channel is static": variant({"least_drift": 1e-9, "most_drift": 1e-9}),
        "The drift's M-step": variant({"drift_rate": 0.0}),
        "E-s and E-tau (`iterations=1`)": variant(iterations=1),
        "The post-filter's tap on the posterior mean": variant(unused_taps=[0]),
        "Its taps on the frames before and after": variant(unused_taps=[1, 2, 3, 4]),
    }
    compare(arguments(__doc__, []), variants)


if __name__ == "__main__":
    main()
