import numpy as np
import pytest

from streamvem.evaluation.metrics import lsd, npm

NOISE = np.random.default_rng(0).standard_normal(32000)


def test_lsd_of_a_gain_is_that_gain():
    assert lsd(NOISE, NOISE) == 0
    assert lsd(NOISE, 2 * NOISE) == pytest.approx(6.02, abs=0.05)


def test_lsd_ignores_what_is_far_under_the_speech():
    clean = NOISE * (np.arange(32000) < 16000)
    assert lsd(clean, clean + 1e-4 * NOISE[::-1]) < 0.01


def test_npm_depends_only_on_the_angle():
    turned = np.array([np.cos(0.1), np.sin(0.1)])
    assert npm(np.array([3.0, 0]), turned * (2 - 5j)) == pytest.approx(20 * np.log10(np.sin(0.1) ** 2))
    assert npm(NOISE, -NOISE) < -200
    assert npm(NOISE, 0 * NOISE) == 0
