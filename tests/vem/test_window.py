import numpy as np
import pytest

from streamvem.jit.lanes import LANES
from streamvem.vem.constants import Model
from streamvem.vem.statistics import new_statistics
from streamvem.vem.steps import infer, predict, update
from streamvem.vem.window import new_window
from tests.harness.scenes import complex_noise
from tests.reference import live

HOP = 0.016


def run_kernels(x, first_presence, final_presence, length, lag, iterations, reference, hop_seconds, model):
    window = new_window(x.shape[1], x.shape[2], length, lag, reference, hop_seconds, model)
    stats, rows = new_statistics(x.shape[2]), []
    for frame, first, final in zip(x, first_presence, final_presence, strict=True):
        predict(window, frame, True, stats)
        infer(window, first, iterations, stats)
        update(window, final, stats)
        rows.append((stats.beam.copy(), stats.uncertainty.copy(), window.track.drift[0]))
    return tuple(map(np.array, zip(*rows, strict=True)))


def talker(rng, frames, size, bins, drift):
    """Bursts of speech through a channel that walks at random, in unit noise: x, the speech and its presence."""
    speaking = (np.arange(frames) // 10 % 2)[:, None]
    speech = 5 * speaking * complex_noise(rng, frames, bins)
    channel = np.exp(2j * np.pi * rng.random((size, bins))) + np.cumsum(
        drift * complex_noise(rng, frames, size, bins), 0
    )
    channel[:, 0] = 1
    x = speech[:, None] * channel + complex_noise(rng, frames, size, bins)
    return x.astype(np.complex64), speech, (abs(speech) ** 2 / (abs(speech) ** 2 + 1)).clip(0.01).astype(np.float32)


@pytest.mark.parametrize(
    ("size", "length", "lag", "iterations", "reference", "trust"),
    [(1, 1, 0, 1, 0, 1.0), (3, 3, 2, 2, 0, 1.0), (4, 5, 1, 3, 2, 0.4)],
)
def test_kernels_follow_the_literal_equations(size, length, lag, iterations, reference, trust):
    rng = np.random.default_rng(size)
    x, _, presence = talker(rng, 45, size, LANES, drift=0.03)
    x[35:] *= 0.05  # so that the noise's memory has to shorten
    final = np.roll(presence, lag, axis=0) * rng.uniform(0.8, 1, presence.shape).astype(np.float32)
    problem = x, presence, final, length, lag, iterations, reference, HOP, Model(trust=trust)
    for fast, literal in zip(run_kernels(*problem), live.run(*problem), strict=True):
        np.testing.assert_allclose(fast[lag:], literal[lag:], rtol=3e-3, atol=1e-3 * abs(literal[lag:]).mean())


def test_the_beam_nears_the_array_gain_and_the_drift_follows_movement():
    drifts, errors = [], []
    for drift in (0, 0.05):
        x, speech, presence = talker(np.random.default_rng(1), 600, 6, 4 * LANES, drift)
        beam, _, estimated = run_kernels(x, presence, presence, 3, 0, 2, 0, HOP, Model())
        drifts.append(np.median(estimated[300:]))
        errors.append(np.mean(abs(beam - speech)[300:] ** 2))
    assert errors[0] < 1.5 / 6  # the best possible is 1 / N
    assert errors[1] < 0.5
    assert drifts[1] > 10 * drifts[0]
